const tell = (id, text) => (document.getElementById(id).textContent = text);
const tellLink = (name, path) =>
  tell("secret", `Give this link to ${name}. It holds once, for three days: ${location.origin}${path}`);

// The page is not reloaded, as that would lose the secret.
async function refreshTables() {
  const page = new DOMParser().parseFromString(await (await fetch(location)).text(), "text/html");
  for (const id of ["accounts", "log"]) document.getElementById(id).replaceWith(page.getElementById(id));
}

onSubmit(document.querySelector("#add"), async (fields, button) => {
  const { path, token } = await call("POST", button.value, fields);
  if (token) tell("secret", `The token of ${fields.name} is shown only now: ${token}`);
  else tellLink(fields.name, path);
  await refreshTables();
});

document.addEventListener("click", ({ target }) => {
  const { reset, name } = target.dataset;
  if (!reset || !confirm(`End the password of ${name} now, so that a new one can be chosen?`)) return;
  attempt(target, async () => {
    tellLink(name, (await call("POST", reset)).path);
    await refreshTables();
  });
});

document.addEventListener("change", ({ target }) => {
  const { account, name } = target.dataset;
  if (!account) return;
  attempt(target, async () => {
    try {
      if (confirm(`Give ${name} the role ${target.value}?`)) await call("PATCH", account, { role: target.value });
    } finally {
      await refreshTables();
    }
  });
});

onSubmit(document.querySelector("#erase"), async ({ patient, scope, numbers }) => {
  const chosen = numbers.split(/[\s,]+/).filter(Boolean);
  const what = chosen.length ? `these visits of ${patient}: ${chosen.join(", ")}` : `everything about ${patient}`;
  if (!confirm(`Erase ${what}? This cannot be undone.`)) return;
  const query = new URLSearchParams([...(scope ? [["scope", scope]] : []), ...chosen.map((number) => ["visit", number])]);
  const { visits, photographs, look_at } = await call("DELETE", `/api/patients/${encodeURIComponent(patient)}?${query}`);
  const doubt = look_at.length ? ` These visits may hold a picture of the same person: ${look_at.join(", ")}.` : "";
  const { is_erasing } = await call("GET", "/api/status");
  const traces = is_erasing ? " Traces stay in the database's file until it can be rewritten, which is tried each minute." : "";
  tell("erased", `Erased ${patient}. Visits: ${visits}; photographs: ${photographs}.${doubt}${traces}`);
  document.querySelector("#erase").reset();
  await refreshTables();
});
