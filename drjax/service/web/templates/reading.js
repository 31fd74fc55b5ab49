const form = document.querySelector("#reading");
const fieldsets = [...form.querySelectorAll("fieldset")];
const unseen = new Set(viewer.shots.filter(({ dataset }) => !dataset.day));
let current = fieldsets[0];

function choose(fieldset) {
  current = fieldset;
  fieldsets.forEach((other) => other.classList.toggle("current", other === fieldset));
}

// The keys always grade the eye that is on the screen.
document.addEventListener("shown", ({ detail: shot }) => {
  unseen.delete(shot);
  choose(fieldsets.find((fieldset) => fieldset.dataset.eye === shot.dataset.eye) ?? current);
});

function turnTo(fieldset) {
  if (fieldset === current) return;
  choose(fieldset);
  viewer.show(viewer.shots.find(({ dataset }) => dataset.eye === fieldset.dataset.eye && !dataset.day));
}

function proceed(event) {
  if (form.hidden || event.repeat) return;
  const open = [current, ...fieldsets].find((fieldset) => !form[fieldset.dataset.eye].value);
  if (unseen.size) viewer.show([...unseen][0]);
  else if (open) turnTo(open);
  else form.querySelector("button").click();
}

onSubmit(form, async (fields) => {
  if (unseen.size) {
    viewer.show([...unseen][0]);
    throw new Error("you have not seen this photograph yet; check its eye's grade, and sign again");
  }
  const eye = (side) => ({
    grade: /^\d$/.test(fields[side]) ? Number(fields[side]) : fields[side],
    oedema: `${side}_oedema` in fields,
    other_disease: `${side}_other` in fields,
  });
  await call("POST", `/api/visits/${form.dataset.visit}/readings`, {
    version: Number(form.dataset.version),
    left: eye("left"),
    right: eye("right"),
    note: fields.note,
    second_reading: "second" in fields,
  });
  location.assign("/next");
});

const grading = [...form.querySelectorAll("[data-key]")].map(({ dataset: { key } }) => [
  key,
  () => form.hidden || current.querySelector(`[data-key="${key}"]`)?.click(),
]);
onKeys({
  ...Object.fromEntries(grading),
  e: () => turnTo(fieldsets.find((fieldset) => fieldset !== current)),
  s: () => form.second.click(),
  t: () => form.note.focus(),
  g: () => document.querySelector("#grader").toggleAttribute("open"),
  enter: proceed,
});
for (const fieldset of fieldsets) fieldset.addEventListener("focusin", () => turnTo(fieldset));
document.querySelector("#amend")?.addEventListener("click", ({ target }) => {
  form.hidden = false;
  target.hidden = true;
});
choose(current);
viewer.show(viewer.shots[0]);
