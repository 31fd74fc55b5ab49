// Shows one photograph of this visit, and beside it, if she asks, one of another visit.
// The event "shown" announces a photograph of this visit, and "compared" the other pane.
const viewer = (() => {
  const ZOOM_STEP = 1.4, MAX_SCALE = 8, RING_GAP = 0.006;
  const byId = (id) => document.getElementById(id);
  const isOn = (id) => byId(id).ariaPressed === "true";
  const shots = [...document.querySelectorAll(".strip button")];
  const own = shots.filter(({ dataset }) => !dataset.day), others = shots.filter(({ dataset }) => dataset.day);
  const images = new Map(), seen = new Set();
  const announce = (name, detail) => document.dispatchEvent(new CustomEvent(name, { detail }));

  // One that has failed to load is asked for again.
  function imageOf(shot) {
    const known = images.get(shot);
    if (known && (!known.complete || known.naturalWidth)) return known;
    const image = Object.assign(new Image(), { alt: "The photograph", draggable: false });
    image.onload = image.onerror = () => panes.forEach((pane) => pane.shot === shot && pane.draw());
    image.src = `/api/photographs/${shot.dataset.id}/picture`;
    images.set(shot, image);
    return image;
  }

  class Pane {
    shot = null; scale = 1; x = 0; y = 0;

    constructor(stage) {
      this.stage = stage;
      this.sheet = stage.querySelector(".sheet");
      this.picture = this.sheet.firstElementChild;
      new ResizeObserver(() => this.fit()).observe(stage);
      stage.addEventListener("wheel", (event) => {
        event.preventDefault();
        const { left, top } = stage.getBoundingClientRect();
        this.zoomTo(this.scale * ZOOM_STEP ** (-event.deltaY / 100), event.clientX - left, event.clientY - top);
      });
      stage.addEventListener("pointermove", (event) => event.buttons && this.pan(event.movementX, event.movementY));
    }

    show(shot) {
      const image = Object.assign(imageOf(shot), { id: this.picture.id });
      this.picture.replaceWith(image);
      this.shot = shot;
      this.picture = image;
      this.draw();
    }

    // A photograph counts as seen once it is on the screen, or has turned out to hold no picture.
    draw() {
      const { complete, naturalWidth, naturalHeight } = this.picture, isBlank = "blank" in this.shot.dataset;
      const isLoaded = complete && naturalWidth > 0, message = this.stage.querySelector(".no-picture");
      this.sheet.hidden = !isLoaded;
      message.hidden = isLoaded;
      if (!complete) message.textContent = "Loading…";
      else message.textContent = isBlank ? "This file has no picture to show." : "The picture did not load. Enter tries again.";
      if (isLoaded || (complete && isBlank)) seen.add(this.shot);
      if (isLoaded) this.sheet.querySelector("svg")?.setAttribute("viewBox", `0 0 1 ${naturalHeight / naturalWidth}`);
      this.fit();
    }

    get fitting() {
      const { stage, picture } = this;
      return Math.min(stage.clientWidth / picture.naturalWidth, stage.clientHeight / picture.naturalHeight);
    }

    fit() {
      this.zoomTo(this.fitting);
    }

    zoomTo(wanted, atX = this.stage.clientWidth / 2, atY = this.stage.clientHeight / 2) {
      if (!this.picture.naturalWidth || this.stage.hidden) return;
      const next = Math.max(Math.min(this.fitting, 1), Math.min(MAX_SCALE, wanted));
      this.x = atX - ((atX - this.x) * next) / this.scale;
      this.y = atY - ((atY - this.y) * next) / this.scale;
      this.scale = next;
      this.pan(0, 0);
    }

    // A picture is centred if it fits, and otherwise leaves no edge of the stage empty.
    pan(right, down) {
      const { stage, picture, scale } = this;
      const held = (at, room) => (room > 0 ? room / 2 : Math.min(0, Math.max(room, at)));
      this.x = held(this.x + right, stage.clientWidth - scale * picture.naturalWidth);
      this.y = held(this.y + down, stage.clientHeight - scale * picture.naturalHeight);
      this.sheet.style.transform = `translate(${this.x}px, ${this.y}px) scale(${scale})`;
      byId("zoom").firstChild.textContent = `${Math.round(100 * main.scale)}%`;
    }
  }

  const main = new Pane(byId("stage")), beside = new Pane(byId("other-stage")), panes = [main, beside];

  function dress() {
    byId("stages").classList.toggle("red-free", isOn("toggle-red-free"));
    if (!main.shot) return;
    const isMarked = "marked" in main.shot.dataset, showsMarks = isMarked && isOn("toggle-marks");
    byId("toggle-marks").disabled = !isMarked;
    byId("legend").hidden = !showsMarks;
    byId("marks").hidden = true;
    if (showsMarks) byId("marks").src = `/api/photographs/${main.shot.dataset.id}/marks`;
    drawRings();
  }

  async function drawRings() {
    const { shot } = main, isDusty = "dusty" in shot.dataset;
    byId("toggle-dust").disabled = !isDusty;
    byId("rings").replaceChildren();
    if (!isDusty || !isOn("toggle-dust")) return;
    const specks = await call("GET", `/api/photographs/${shot.dataset.id}/specks`);
    if (shot !== main.shot || !isOn("toggle-dust")) return;
    const rings = specks.map(({ x, y, radius }) => {
      const ring = document.createElementNS(byId("rings").namespaceURI, "circle");
      Object.entries({ cx: x, cy: y, r: radius + RING_GAP }).forEach((pair) => ring.setAttribute(...pair));
      return ring;
    });
    byId("rings").replaceChildren(...rings);
  }

  const ofEye = (among, { dataset }) => among.find((shot) => shot.dataset.eye === dataset.eye);

  // Another visit's photograph stands beside this visit's of the same eye.
  function show(shot) {
    if (!shot) return;
    const other = others.includes(shot) ? shot : null;
    const mine = other ? (ofEye([main.shot ?? [], own].flat(), other) ?? main.shot) : shot;
    beside.shot = null;
    beside.stage.hidden = !other;
    byId("this-visit").hidden = !other;
    if (other) {
      byId("earlier").textContent = `Another visit: ${other.dataset.day}, ${other.dataset.caption.toLowerCase()}`;
      beside.show(other);
    }
    shots.forEach((one) => (one.ariaPressed = one === mine || one === other));
    announce("compared", Boolean(other));
    if (!mine) return;
    byId("caption").textContent = mine.dataset.caption;
    main.show(mine);
    dress();
    announce("shown", mine);
    const next = own.find((one) => one !== mine && !seen.has(one));
    if (next) imageOf(next);
  }

  byId("marks").addEventListener("load", () => (byId("marks").hidden = byId("legend").hidden));
  const toggle = (id) => () => {
    byId(id).ariaPressed = !isOn(id);
    dress();
  };
  const inBoth = (action) => () => panes.forEach(action);
  const buttons = {
    "toggle-red-free": toggle("toggle-red-free"),
    "toggle-marks": toggle("toggle-marks"),
    "toggle-dust": toggle("toggle-dust"),
    compare: () => show(beside.shot ? main.shot : ((main.shot && ofEye(others, main.shot)) ?? others[0])),
    larger: inBoth((pane) => pane.zoomTo(pane.scale * ZOOM_STEP)),
    smaller: inBoth((pane) => pane.zoomTo(pane.scale / ZOOM_STEP)),
    zoom: inBoth((pane) => pane.zoomTo(pane.scale === pane.fitting ? 1 : pane.fitting)),
  };
  for (const [id, action] of Object.entries(buttons)) byId(id).addEventListener("click", action);
  for (const shot of shots) shot.addEventListener("click", () => show(shot));
  const step = () => main.stage.clientHeight / 4;
  const turn = (by) => () => show(shots[shots.indexOf(beside.shot ?? main.shot) + by]);
  onKeys({
    r: buttons["toggle-red-free"],
    m: buttons["toggle-marks"],
    c: buttons["toggle-dust"],
    y: buttons.compare,
    z: buttons.zoom,
    "+": buttons.larger,
    "=": buttons.larger,
    "-": buttons.smaller,
    j: turn(1),
    k: turn(-1),
    arrowleft: inBoth((pane) => pane.pan(step(), 0)),
    arrowright: inBoth((pane) => pane.pan(-step(), 0)),
    arrowup: inBoth((pane) => pane.pan(0, step())),
    arrowdown: inBoth((pane) => pane.pan(0, -step())),
  });
  return { own, show, current: () => main.shot, hasSeen: (shot) => seen.has(shot) };
})();
