const LOCK_MILLISECONDS = 30_000;
const form = document.querySelector("#reading");
const address = `/api/visits/${form.dataset.visit}`;
const fieldsets = [...form.querySelectorAll("fieldset")];
const unseen = () => [viewer.current() ?? [], viewer.own].flat().find((shot) => !viewer.hasSeen(shot));
let current = fieldsets[0];

function choose(fieldset) {
  current = fieldset;
  fieldsets.forEach((other) => other.classList.toggle("current", other === fieldset));
}

// The keys always grade the eye that is on the screen, and never while another visit is.
document.addEventListener("shown", ({ detail: shot }) => {
  choose(fieldsets.find((fieldset) => fieldset.dataset.eye === shot.dataset.eye) ?? current);
});
document.addEventListener("compared", ({ detail: isComparing }) => {
  form.inert = isComparing;
  document.querySelector("#comparing").hidden = !isComparing || form.hidden;
});

function turnTo(fieldset) {
  if (fieldset === current) return;
  choose(fieldset);
  viewer.show(viewer.own.find(({ dataset }) => dataset.eye === fieldset.dataset.eye));
}

function grade(key) {
  if (form.hidden || form.inert) return;
  if (viewer.hasSeen(viewer.current())) current.querySelector(`[data-key="${key}"]`)?.click();
  else warn(form, "that key did nothing, as the picture has not loaded");
}

// An eye's grade is that of its worst photograph. So what she found in one is not taken back
// on another, unless she does it twice.
const foundIn = new Map();
let warnedOf;
form.addEventListener("click", (event) => {
  const input = event.target, shot = viewer.current();
  if (!input.matches("fieldset input")) return;
  const earlier = foundIn.get(input.name), level = Number(input.type === "radio" ? input.value : input.checked) || 0;
  const isLowered = earlier && earlier.shot !== shot && level < earlier.level;
  clearMessages();
  if (isLowered && warnedOf !== input) {
    event.preventDefault();
    warnedOf = input;
    warn(form, `this eye keeps what you found in another of its photographs (${earlier.text}); choose it again to change that`);
    return;
  }
  warnedOf = null;
  if (isLowered || earlier?.level !== level) foundIn.set(input.name, { shot, level, text: input.nextSibling.data });
});

function proceed(event) {
  if (event.repeat) return;
  const open = [current, ...fieldsets].find((fieldset) => !form[fieldset.dataset.eye].value);
  if (form.inert) viewer.show(viewer.current());
  else if (unseen()) viewer.show(unseen());
  else if (form.hidden) return;
  else if (open) turnTo(open);
  else form.querySelector("button").click();
}

// Her entries outlast the reload that a refusal, or asking for the grader's result, calls for.
const draft = `${form.dataset.reader} ${form.dataset.visit}`;
const keepDraft = () => form.hidden || sessionStorage.setItem(draft, JSON.stringify([...new FormData(form)]));

function restoreDraft() {
  if (!sessionStorage.getItem(draft)) return;
  const fields = new Map(JSON.parse(sessionStorage.getItem(draft)));
  sessionStorage.removeItem(draft);
  for (const input of form.querySelectorAll("input:enabled")) input.checked = fields.get(input.name) === input.value;
  form.note.value = fields.get("note");
  document.querySelector("#restored").hidden = false;
}

onSubmit(form, async (fields) => {
  const shot = unseen();
  if (shot) {
    viewer.show(shot);
    throw new Error("you have not seen this photograph yet; check its eye's grade, and sign again");
  }
  const eye = (side) => ({
    grade: /^\d$/.test(fields[side]) ? Number(fields[side]) : fields[side],
    oedema: `${side}_oedema` in fields,
    other_disease: `${side}_other` in fields,
  });
  keepDraft();
  await call("POST", `${address}/readings`, {
    version: Number(form.dataset.version),
    left: eye("left"),
    right: eye("right"),
    note: fields.note,
    second_reading: "second" in fields,
  });
  sessionStorage.removeItem(draft);
  location.assign(`/next?signed=${form.dataset.visit}`);
});

const grader = document.querySelector("#grader");
grader.addEventListener("toggle", () => {
  if (!("withheld" in grader.dataset)) return;
  keepDraft();
  location.replace("?grader=true");
});

const keys = [...form.querySelectorAll("[data-key]")].map(({ dataset: { key } }) => [key, () => grade(key)]);
onKeys({
  ...Object.fromEntries(keys),
  e: () => turnTo(fieldsets.find((fieldset) => fieldset !== current)),
  s: () => form.hidden || form.inert || form.second?.click(),
  t: () => form.note.focus(),
  g: () => grader.toggleAttribute("open"),
  enter: proceed,
});
for (const fieldset of fieldsets) fieldset.addEventListener("focusin", () => turnTo(fieldset));
// A click leaves the focus where it was, so that Enter still signs.
for (const control of document.querySelectorAll(".viewer button, summary")) {
  control.addEventListener("mousedown", (event) => event.preventDefault());
}
document.querySelector("#amend")?.addEventListener("click", ({ target }) => {
  form.hidden = false;
  target.hidden = true;
  target.blur();
});

const person = document.querySelector("#person");
if (person) {
  onSubmit(person, async (fields) => {
    const stated = Object.entries(fields).filter(([, value]) => value);
    if (!stated.length) throw new Error("give the right name, birth date or sex");
    await call("PATCH", address, Object.fromEntries(stated));
    location.reload();
  });
}
// She stays with this visit, unless all of it has moved.
document.addEventListener("moved", ({ detail: moved }) => {
  const isEmptied = !("visit_id" in moved) || viewer.own.length === 1;
  location.assign(`/visits/${isEmptied ? (moved.visit_id ?? moved.id) : form.dataset.visit}`);
});

const lock = (method) => fetch(`${address}/lock`, { method, keepalive: true }).catch(() => {});
setInterval(() => lock("PUT"), LOCK_MILLISECONDS);
addEventListener("pageshow", () => lock("PUT"));
addEventListener("pagehide", () => lock("DELETE"));

restoreDraft();
choose(current);
viewer.show(viewer.own.find(({ dataset }) => "new" in dataset) ?? viewer.own[0]);
