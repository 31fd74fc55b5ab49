// Calls the API, and throws its refusal as an Error.
async function call(method, path, body) {
  const isJson = body && !(body instanceof FormData);
  const reply = await fetch(path, {
    method,
    body: isJson ? JSON.stringify(body) : body,
    headers: isJson ? { "Content-Type": "application/json" } : {},
  }).catch(() => {
    throw new Error("the service cannot be reached");
  });
  const content = await reply.json().catch(() => ({}));
  if (!reply.ok) throw new Error(content.detail ?? `the service answered ${reply.status}`);
  return content;
}

// Does the work, and shows a failure in the nearest alert.
async function attempt(element, work) {
  const alert = element.closest(":has([role=alert])").querySelector("[role=alert]");
  alert.textContent = "";
  try {
    await work();
  } catch ({ message }) {
    alert.textContent = `${message[0].toUpperCase()}${message.slice(1)}.`;
    alert.scrollIntoView({ block: "nearest" });
  }
}

// A button with data-call="METHOD PATH" makes that call, after any data-confirm, and reloads.
document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-call]");
  if (!button || (button.dataset.confirm && !confirm(button.dataset.confirm))) return;
  attempt(button, async () => {
    await call(...button.dataset.call.split(" "));
    if (button.dataset.then) location.assign(button.dataset.then);
    else if (!("stay" in button.dataset)) location.reload();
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
    const isTyping = target.matches("textarea, select, input:not([type=radio], [type=checkbox])");
    const isPressing = key === "Enter" && target.matches("a, button, summary");
    if (isTyping && key === "Escape") target.blur();
    const action = actions[key.toLowerCase()];
    if (!action || isTyping || isPressing || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action(event);
  });
}
