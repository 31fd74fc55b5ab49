// Moves a photograph or a visit. Only what she has changed is sent, and what the service asked for.
(() => {
  const dialog = document.querySelector("#moving"), form = dialog.querySelector("form");
  let before, isScopeAsked;

  document.addEventListener("click", ({ target }) => {
    const button = target.closest("[data-move]");
    if (!button) return;
    before = { ...button.dataset };
    isScopeAsked = false;
    for (const name of ["patient", "visit", "scope", "eye"]) form[name].value = before[name] ?? "";
    form.eye.disabled = form.eye.parentElement.hidden = !("eye" in before);
    dialog.querySelector("h2").textContent = "eye" in before ? "Move this photograph" : "Move this visit";
    dialog.querySelector("[role=alert]").textContent = "";
    dialog.showModal();
  });

  form.cancel.addEventListener("click", () => dialog.close());
  onSubmit(form, async (fields) => {
    const stated = Object.entries(fields).filter(
      ([name, value]) => value !== before[name] || (name === "scope" && isScopeAsked),
    );
    const moved = await call("PATCH", before.move, Object.fromEntries(stated)).catch((error) => {
      isScopeAsked ||= error.message.includes("`scope`");
      throw error;
    });
    dialog.close();
    document.dispatchEvent(new CustomEvent("moved", { detail: moved }));
  });
})();
