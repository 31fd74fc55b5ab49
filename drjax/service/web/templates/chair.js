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

// Unlike fetch, XMLHttpRequest tells how much has been sent.
function upload(body, progress) {
  return new Promise((resolve, reject) => {
    const request = Object.assign(new XMLHttpRequest(), { responseType: "json" });
    request.upload.onprogress = ({ loaded, total }) => (progress.value = loaded / total);
    request.onerror = () => reject(new Error("the service cannot be reached"));
    request.onload = () => {
      if (request.status < 300) resolve();
      else reject(new Error(request.response?.detail ?? `the service answered ${request.status}`));
    };
    request.open("POST", "/api/photographs");
    request.send(body);
  });
}

// Each upload has a line that names its patient, as it may end after the next one has sat down.
async function send(zone, file) {
  if (!file || !form.reportValidity()) return;
  const body = new FormData(form), limit = Number(form.dataset.maxBytes);
  body.set("eye", zone.dataset.eye);
  body.set("file", file);
  localStorage.camera = form.camera.value;
  const which = `${zone.dataset.eye} eye of ${form.patient.value.trim()}`;
  const line = document.createElement("p"), progress = document.createElement("progress");
  line.append(`Sending the ${which}. `, progress);
  clearMessages();
  document.querySelector("#uploads").append(line);
  try {
    if (file.size > limit) throw new Error(`a photograph may have ${limit / 1e6} MB at most`);
    await upload(body, progress);
    await refresh();
    line.remove();
    const isSamePatient = body.get("patient") === form.patient.value;
    if (isSamePatient && body.has("only_eye") !== form.only_eye.checked) stateOnlyEye();
  } catch ({ message }) {
    line.setAttribute("role", "alert");
    line.textContent = `The ${which} was not stored: ${message}.`;
  }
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

// The box also speaks for the photographs that she has sent already.
function stateOnlyEye() {
  const sent = [...encounters.querySelectorAll("[data-visit-id]")].filter(
    ({ dataset }) => dataset.day === form.visit.value && dataset.named === form.patient.value.trim(),
  );
  attempt(form, async () => {
    if (sent.length > 1) throw new Error("this id has two visits on that day; use the button of the right one");
    for (const { dataset } of sent) {
      await call("PATCH", `/api/visits/${dataset.visitId}`, { only_eye: form.only_eye.checked });
    }
    await refresh();
  });
}
form.only_eye.addEventListener("change", stateOnlyEye);
encounters.addEventListener("click", ({ target }) => {
  if (target.matches("[data-has-two-eyes]")) form.only_eye.checked = false;
});

// Left open overnight, it would file the morning's patients under yesterday.
const today = () => new Date().toLocaleDateString("sv");
let day = today();

document.querySelector("#next").addEventListener("click", () => {
  form.patient.value = "";
  form.visit.value = today();
  form.only_eye.checked = false;
  clearMessages();
  form.patient.focus();
});
form.patient.addEventListener("input", () => (form.only_eye.checked = false));
form.camera.value = localStorage.camera ?? "";

(async function keepRefreshing() {
  if (day !== today()) form.visit.value = day = today();
  if (!document.hidden) await refresh().catch(() => {});
  setTimeout(keepRefreshing, REFRESH_MILLISECONDS);
})();
