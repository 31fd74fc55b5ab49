function tell(id, text) {
  Object.assign(document.getElementById(id), { className: "notice", textContent: text });
}

onSubmit(document.querySelector("#add"), async (fields, button) => {
  const { path, token } = await call("POST", `/api/${button.value}`, fields);
  tell("secret", token ? `This token is shown only now: ${token}` : `Give this link to ${fields.name}. It holds once, for three days: ${location.origin}${path}`);
});

onSubmit(document.querySelector("#erase"), async ({ patient, scope }) => {
  if (!confirm(`Erase everything about ${patient}? This cannot be undone.`)) return;
  const query = new URLSearchParams(scope ? { scope } : {});
  const { visits, photographs, look_at } = await call("DELETE", `/api/patients/${encodeURIComponent(patient)}?${query}`);
  const doubt = look_at.length ? ` These visits may hold a picture of the same person: ${look_at.join(", ")}.` : "";
  tell("erased", `Erased. Visits: ${visits}; photographs: ${photographs}.${doubt}`);
});
