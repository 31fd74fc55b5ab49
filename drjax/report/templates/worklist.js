// Draws a page of visits at a time. Names go in as text nodes, never as markup.
const PAGE_SIZE = 50;
// The right eye stands on the left, as when facing the patient.
const EYES = new Map([["right", "Right eye"], ["left", "Left eye"], ["", "Eye not known"]]);
const FIELDS = { macula: "Macular field", disc: "Disc field", other: "Other field" };
const LETTERS = { ß: "ss", ø: "o", æ: "ae", œ: "oe", ł: "l", đ: "d", ı: "i" };
const byId = (id) => document.getElementById(id);
const boxes = [...byId("filters").querySelectorAll("[type=checkbox]")];
const { visits, pictures, marked: overlaid, gradeNames } = JSON.parse(byId("content").textContent);
let matching = [];
let enlarged = { visit: 0, photo: 0 }; // Places in `matching`, and in that visit's photographs

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

// A gradable picture of another field clears nothing, and need not be taken again.
function result({ outcome, urgency, grade, isGradable }) {
  const name = outcome === "retake" && isGradable ? "gradable" : outcome;
  return [
    element("span", { className: `outcome ${name}` }, name === "gradable" ? "NOT MACULAR" : name.toUpperCase()),
    urgency && " ",
    urgency && element("span", { className: urgency }, urgency),
    grade !== null && name !== "retake" && `${urgency === "routine" ? "." : ""} Grade ${grade}, ${gradeNames[grade]}`,
  ];
}

function about(visit) {
  const remedies = Object.entries(visit.remedies).map(([eye, remedy]) => {
    const subject = EYES.has(eye) ? `Retake the ${eye} eye` : eye;
    return element("p", { className: "remedy" }, element("b", {}, `${subject}: `), remedy);
  });
  // A remedy that has its own line is not said twice.
  const reason = Object.values(visit.remedies).reduce((text, x) => text.replaceAll(`: ${x}`, ""), visit.reason);
  return [
    element("h3", {}, visit.patient ? `Patient ${visit.patient}` : visit.photos[0].image),
    element("p", { className: "quiet" }, [visit.visit, visit.scope].filter(Boolean).join(", ")),
    element("p", {}, ...result(visit)),
    element("p", {}, reason),
    ...remedies,
  ];
}

function figure(visit, photo) {
  const src = pictures[photo.key];
  const picture = src && element("img", { src, alt: "A photograph; click to enlarge" });
  const onclick = () => enlarge(matching.indexOf(visit), visit.photos.indexOf(photo));
  const fault = photo.outcome === "retake" && !photo.isGradable && ` ${photo.fault}`;
  const name = element("small", { title: photo.image }, photo.image.split("/").pop());
  const caption = element("figcaption", {}, ...result(photo), fault, element("br"), name);
  return element("figure", {}, src && element("button", { onclick }, picture), caption);
}

function eyes(visit) {
  const columns = [];
  for (const [eye, title] of EYES) {
    const figures = visit.photos.filter((photo) => photo.eye === eye).map((photo) => figure(visit, photo));
    if (figures.length || (eye && visit.patient)) {
      const className = figures.length > 4 ? "several many" : figures.length > 1 ? "several" : "";
      const content = element("div", { className }, ...figures, !figures.length && "No photograph");
      columns.push(element("div", {}, visit.patient && element("b", {}, title), content));
    }
  }
  return element("div", { className: "eyes" }, ...columns);
}

function card(visit) {
  const button = element("button", { className: "print", onclick: () => printVisit(visit) }, "Print");
  const header = element("header", {}, ...about(visit), button);
  return element("article", { className: visit.outcome }, header, eyes(visit));
}

function enlarge(visitPlace, photoPlace) {
  const visit = matching[visitPlace];
  if (!visit) return;
  const photo = visit.photos.at(photoPlace);
  enlarged = { visit: visitPlace, photo: visit.photos.indexOf(photo) };
  const withOverlay = byId("overlay").checked && overlaid[photo.key];
  const src = withOverlay || pictures[photo.key];
  const alt = withOverlay ? "The photograph, with what the model saw" : "The photograph";
  byId("view").replaceChildren(src ? element("img", { src, alt }) : "This page has no picture of it.");
  const risk = photo.risk !== null && `referable at ${Math.round(100 * photo.risk)}%`;
  const place = `photograph ${enlarged.photo + 1} of ${visit.photos.length}`;
  byId("about").replaceChildren(...about(visit));
  byId("caption").replaceChildren(
    element("p", {}, element("b", {}, EYES.get(photo.eye)), `, ${place}`),
    element("p", {}, ...result(photo)),
    element("p", {}, photo.reason),
    element("p", { className: "quiet" }, [FIELDS[photo.field], risk, photo.image].filter(Boolean).join("; ")),
  );
  byId("about-overlay").hidden = !overlaid[photo.key];
  if (!byId("larger").open) byId("larger").showModal();
}

function step(by) {
  const next = enlarged.photo + by;
  if (matching[enlarged.visit].photos[next]) enlarge(enlarged.visit, next);
  else enlarge(enlarged.visit + by, by > 0 ? 0 : -1);
}

function onKey(event) {
  const action = {
    arrowright: () => step(1),
    arrowleft: () => step(-1),
    arrowdown: () => enlarge(enlarged.visit + 1, 0),
    arrowup: () => enlarge(enlarged.visit - 1, 0),
    m: () => byId("overlay").click(),
    p: () => print(),
  }[event.key.toLowerCase()];
  if (!action || !byId("larger").open || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
}

function printVisit(visit) {
  byId("sheet").replaceChildren(card(visit));
  print();
}

function showMore() {
  const count = byId("list").children.length;
  byId("list").append(...matching.slice(count, count + PAGE_SIZE).map(card));
  byId("more").hidden = count + PAGE_SIZE >= matching.length;
}

// Without letter case or accents
function plain(text) {
  const bare = text.toLowerCase().normalize("NFKD").replace(/\p{M}/gu, "");
  return bare.replace(/./gu, (letter) => LETTERS[letter] ?? letter);
}

function filter() {
  const outcomes = boxes.filter((box) => box.checked).map((box) => box.value);
  const filters = { search: byId("search").value, grade: byId("grade").value, outcomes };
  const words = plain(filters.search).split(/\s+/);
  const isWanted = (visit) =>
    outcomes.includes(visit.outcome) || (outcomes.includes("retake") && Object.keys(visit.remedies).length);
  matching = visits.filter(
    (visit) =>
      isWanted(visit) &&
      (visit.grade ?? 0) >= Number(filters.grade) &&
      words.every((word) => visit.text.includes(word)),
  );
  byId("count").textContent = `${matching.length} of ${visits.length}`;
  byId("none").hidden = matching.length > 0;
  byId("list").replaceChildren();
  showMore();
  // The most urgent match comes first, so it must be in view.
  const hidden = byId("filters").getBoundingClientRect().bottom - byId("list").getBoundingClientRect().top;
  if (hidden > 0) scrollBy(0, -hidden);
  history.replaceState(filters, "");
}

// The browser would put the filters back after the list was drawn, so the page does it itself.
function restore(filters) {
  byId("search").value = filters.search;
  byId("grade").value = filters.grade;
  for (const box of boxes) box.checked = filters.outcomes.includes(box.value);
}

for (const visit of visits) {
  const order = [...EYES.keys()];
  visit.photos.sort((a, b) => order.indexOf(a.eye) - order.indexOf(b.eye));
  const images = visit.photos.map((photo) => photo.image);
  visit.text = plain([visit.patient, visit.visit, visit.urgency, visit.reason, ...images].join(" "));
}
byId("filters").oninput = filter;
byId("filters").onsubmit = (event) => event.preventDefault();
byId("more").onclick = showMore;
byId("close").onclick = () => byId("larger").close();
byId("previous").onclick = () => step(-1);
byId("next").onclick = () => step(1);
byId("print").onclick = () => print();
byId("overlay").onchange = () => enlarge(enlarged.visit, enlarged.photo);
addEventListener("keydown", onKey);
addEventListener("beforeprint", () => {
  if (byId("larger").open) byId("sheet").replaceChildren(card(matching[enlarged.visit]));
});
addEventListener("afterprint", () => byId("sheet").replaceChildren());
history.scrollRestoration = "manual";
if (history.state) restore(history.state);
filter();
