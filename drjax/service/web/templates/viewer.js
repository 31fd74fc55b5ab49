// Shows one photograph of the strip at a time, and announces each with the event "shown".
const viewer = (() => {
  const ZOOM_STEP = 1.4, MAX_SCALE = 8, RING_GAP = 0.006;
  const byId = (id) => document.getElementById(id);
  const stage = byId("stage"), picture = byId("picture");
  const shots = [...document.querySelectorAll(".strip button")];
  let current, scale = 1, x = 0, y = 0;

  const fitting = () =>
    Math.min(stage.clientWidth / picture.naturalWidth, stage.clientHeight / picture.naturalHeight);
  const isOn = (id) => byId(id).ariaPressed === "true";

  // A picture is centred if it fits, and otherwise leaves no edge of the stage empty.
  function place() {
    const held = (at, room) => (room > 0 ? room / 2 : Math.min(0, Math.max(room, at)));
    x = held(x, stage.clientWidth - scale * picture.naturalWidth);
    y = held(y, stage.clientHeight - scale * picture.naturalHeight);
    byId("sheet").style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
    byId("zoom").firstChild.textContent = `${Math.round(100 * scale)}%`;
  }

  function zoomTo(wanted, atX = stage.clientWidth / 2, atY = stage.clientHeight / 2) {
    if (!picture.naturalWidth) return;
    const next = Math.max(Math.min(fitting(), 1), Math.min(MAX_SCALE, wanted));
    x = atX - ((atX - x) * next) / scale;
    y = atY - ((atY - y) * next) / scale;
    scale = next;
    place();
  }

  function pan(right, down) {
    x += right;
    y += down;
    place();
  }

  function dress() {
    const isMarked = "marked" in current.dataset, showsMarks = isMarked && isOn("toggle-marks");
    picture.classList.toggle("red-free", isOn("toggle-red-free"));
    byId("toggle-marks").disabled = !isMarked;
    byId("legend").hidden = !showsMarks;
    byId("marks").hidden = true;
    if (showsMarks) byId("marks").src = `/api/photographs/${current.dataset.id}/marks`;
    drawRings();
  }

  async function drawRings() {
    const shot = current, isDusty = "dusty" in shot.dataset;
    byId("toggle-dust").disabled = !isDusty;
    byId("rings").replaceChildren();
    if (!isDusty || !isOn("toggle-dust")) return;
    const specks = await call("GET", `/api/photographs/${shot.dataset.id}/specks`);
    if (shot !== current || !isOn("toggle-dust")) return;
    const rings = specks.map(({ x, y, radius }) => {
      const ring = document.createElementNS(byId("rings").namespaceURI, "circle");
      Object.entries({ cx: x, cy: y, r: radius + RING_GAP }).forEach((pair) => ring.setAttribute(...pair));
      return ring;
    });
    byId("rings").replaceChildren(...rings);
  }

  function show(shot) {
    if (!shot || shot === current) return;
    current = shot;
    const { id, caption, day } = shot.dataset;
    shots.forEach((other) => (other.ariaPressed = other === shot));
    byId("caption").textContent = caption;
    byId("earlier").textContent = `Another visit: ${day}`;
    byId("earlier").hidden = !day;
    // The last picture must not stand under the next one's caption.
    byId("sheet").hidden = byId("no-picture").hidden = true;
    picture.src = `/api/photographs/${id}/picture`;
    dress();
    document.dispatchEvent(new CustomEvent("shown", { detail: shot }));
  }

  picture.addEventListener("load", () => {
    byId("sheet").hidden = false;
    byId("rings").setAttribute("viewBox", `0 0 1 ${picture.naturalHeight / picture.naturalWidth}`);
    zoomTo(fitting());
  });
  picture.addEventListener("error", () => (byId("no-picture").hidden = false));
  byId("marks").addEventListener("load", () => (byId("marks").hidden = byId("legend").hidden));
  window.addEventListener("resize", () => zoomTo(fitting()));
  stage.addEventListener("wheel", (event) => {
    event.preventDefault();
    const { left, top } = stage.getBoundingClientRect();
    zoomTo(scale * ZOOM_STEP ** (-event.deltaY / 100), event.clientX - left, event.clientY - top);
  });
  stage.addEventListener("pointermove", (event) => event.buttons && pan(event.movementX, event.movementY));

  const toggle = (id) => () => {
    byId(id).ariaPressed = !isOn(id);
    dress();
  };
  const buttons = {
    "toggle-red-free": toggle("toggle-red-free"),
    "toggle-marks": toggle("toggle-marks"),
    "toggle-dust": toggle("toggle-dust"),
    larger: () => zoomTo(scale * ZOOM_STEP),
    smaller: () => zoomTo(scale / ZOOM_STEP),
    zoom: () => zoomTo(scale === fitting() ? 1 : fitting()),
  };
  for (const [id, action] of Object.entries(buttons)) byId(id).addEventListener("click", action);
  for (const shot of shots) shot.addEventListener("click", () => show(shot));
  // A click leaves the focus where it was, so that Enter still signs.
  for (const button of document.querySelectorAll(".viewer button")) {
    button.addEventListener("mousedown", (event) => event.preventDefault());
  }
  const step = () => stage.clientHeight / 4;
  onKeys({
    r: buttons["toggle-red-free"],
    m: buttons["toggle-marks"],
    c: buttons["toggle-dust"],
    z: buttons.zoom,
    "+": buttons.larger,
    "=": buttons.larger,
    "-": buttons.smaller,
    j: () => show(shots[shots.indexOf(current) + 1]),
    k: () => show(shots[shots.indexOf(current) - 1]),
    arrowleft: () => pan(step(), 0),
    arrowright: () => pan(-step(), 0),
    arrowup: () => pan(0, step()),
    arrowdown: () => pan(0, -step()),
  });
  return { shots, show };
})();
