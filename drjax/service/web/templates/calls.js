// Calls the API, and throws its refusal as an Error.
async function call(method, path, body) {
  const reply = await fetch(path, {
    method,
    body: body && JSON.stringify(body),
    headers: body ? { "Content-Type": "application/json" } : {},
  }).catch(() => {
    throw new Error("the service cannot be reached");
  });
  const content = await reply.json().catch(() => ({}));
  if (!reply.ok) throw new Error(content.detail ?? `the service answered ${reply.status}`);
  return content;
}

const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;

// Messages are about the last thing that she did, so each step first takes the earlier ones away.
function clearMessages() {
  for (const message of document.querySelectorAll("[role=alert], [role=status]")) message.textContent = "";
}

// Shows the text in the alert that is nearest to the element.
function warn(element, text) {
  const alert = element.closest(":has([role=alert])").querySelector("[role=alert]");
  alert.textContent = sentence(text);
  alert.scrollIntoView({ block: "nearest" });
}

async function attempt(element, work) {
  clearMessages();
  // The element may be gone by the time that the work fails.
  const near = element.closest(":has([role=alert])");
  try {
    await work();
  } catch ({ message }) {
    warn(near, message);
  }
}

// A button with data-call="METHOD PATH" makes that call, after any data-confirm, and reloads.
document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-call]");
  if (!button || (button.dataset.confirm && !confirm(button.dataset.confirm))) return;
  attempt(button, async () => {
    await call(...button.dataset.call.split(" "), button.dataset.body && JSON.parse(button.dataset.body));
    if (!("stay" in button.dataset)) location.reload();
  });
});

function onSubmit(form, work) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const buttons = form.querySelectorAll("button");
    buttons.forEach((button) => (button.disabled = true));
    await attempt(form, () => work(Object.fromEntries(new FormData(form)), event.submitter));
    buttons.forEach((button) => (button.disabled = false));
  });
}

// Keys act unless she is typing. `actions` has a function for each key, in lower case.
function onKeys(actions) {
  document.addEventListener("keydown", (event) => {
    const { target, key } = event;
    if (document.querySelector("dialog[open]")) return;
    const isTyping = target.matches("textarea, select, input:not([type=radio], [type=checkbox])");
    const isPressing = key === "Enter" && target.matches("a, button, summary");
    if (isTyping && key === "Escape") target.blur();
    const action = actions[key.toLowerCase()];
    if (!action || isTyping || isPressing || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action(event);
  });
}
