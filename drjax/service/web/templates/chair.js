const REFRESH_MILLISECONDS = 400;
const form = document.querySelector("#encounter");
const encounters = document.querySelector("#encounters");
let shown = "";

async function refresh() {
  const patient = form.patient.value.trim();
  const reply = await fetch(`/chair/encounters?${new URLSearchParams({ patient })}`).catch(() => null);
  if (reply?.status === 401) location.reload();
  // What it said before may no longer hold, and must not pass for the next patient's.
  const html = reply?.ok ? await reply.text() : '<p class="notice">The service cannot be reached.</p>';
  if (html !== shown && patient === form.patient.value.trim()) encounters.innerHTML = shown = html;
}

function send(zone, file) {
  if (!file || !form.reportValidity()) return;
  const body = new FormData(form);
  body.set("eye", zone.dataset.eye);
  body.set("file", file);
  localStorage.camera = form.camera.value;
  attempt(form, async () => {
    const limit = Number(form.dataset.maxBytes);
    if (file.size > limit) throw new Error(`a photograph may have ${limit / 1e6} MB at most`);
    await call("POST", "/api/photographs", body);
    await refresh();
  });
}

for (const zone of form.querySelectorAll(".drop")) {
  const input = zone.querySelector("input");
  input.addEventListener("change", () => {
    send(zone, input.files[0]);
    input.value = "";
  });
  zone.addEventListener("dragover", (event) => event.preventDefault());
  zone.addEventListener("drop", (event) => {
    event.preventDefault();
    for (const file of event.dataTransfer.files) send(zone, file);
  });
}

// Left open overnight, it would file the morning's patients under yesterday.
const today = () => new Date().toLocaleDateString("sv");
let day = today();

document.querySelector("#next").addEventListener("click", () => {
  form.patient.value = "";
  form.only_eye.checked = false;
  form.patient.focus();
});
form.patient.addEventListener("input", () => (form.only_eye.checked = false));
form.camera.value = localStorage.camera ?? "";

(async function keepRefreshing() {
  if (day !== today()) form.visit.value = day = today();
  if (!document.hidden) await refresh().catch(() => {});
  setTimeout(keepRefreshing, REFRESH_MILLISECONDS);
})();
