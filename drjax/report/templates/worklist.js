// Draws a page of visits at a time. Names go in as text nodes, never as markup.
const PAGE_SIZE = 50;
const byId = (id) => document.getElementById(id);
const { visits, pictures, marked, gradeNames } = JSON.parse(byId("content").textContent);
let matching = [];

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

function result({ outcome, grade }) {
  const hasGrade = grade !== null && outcome !== "retake";
  const word = element("span", { className: `outcome ${outcome}` }, outcome.toUpperCase());
  return [word, hasGrade && ` Grade ${grade}, ${gradeNames[grade]}`];
}

function enlarge(photo) {
  const views = [[pictures[photo.key], "The photograph"], [marked[photo.key], "What the model saw"]];
  const present = views.filter(([src]) => src);
  byId("views").replaceChildren(...present.map(([src, alt]) => element("img", { src, alt })));
  const risk = photo.risk === null ? "" : `; referable at ${Math.round(100 * photo.risk)}%`;
  byId("caption").textContent = photo.image + risk;
  byId("about-marks").hidden = present.length < 2;
  byId("larger").showModal();
}

function figure(photo) {
  const src = pictures[photo.key];
  const picture = src && element("img", { src, alt: "A photograph; click to enlarge" });
  const button = src && element("button", { onclick: () => enlarge(photo) }, picture);
  const fault = photo.outcome === "retake" && ` ${photo.reason.split(":")[0]}`;
  const name = element("small", { title: photo.image }, photo.image.split("/").pop());
  const caption = element("figcaption", {}, ...result(photo), fault, element("br"), name);
  return element("figure", {}, button, caption);
}

// The right eye stands on the left, as when facing the patient.
function eyes(visit) {
  const columns = [];
  for (const [eye, title] of [["right", "Right eye"], ["left", "Left eye"], ["", "Eye not known"]]) {
    const own = visit.photos.filter((photo) => (photo.eye || "") === eye);
    if (own.length || (eye && visit.patient)) {
      const content = own.length ? own.map(figure) : [element("p", {}, "No photograph")];
      columns.push(element("div", {}, visit.patient && element("b", {}, title), ...content));
    }
  }
  return element("div", { className: "eyes" }, ...columns);
}

function card(visit) {
  const header = element(
    "header",
    {},
    element("h3", {}, visit.patient ? `Patient ${visit.patient}` : visit.photos[0].image),
    element("p", { className: "quiet" }, [visit.visit, visit.scope].filter(Boolean).join(", ")),
    element("p", {}, ...result(visit)),
    element("p", {}, visit.reason),
  );
  return element("article", { className: visit.outcome }, header, eyes(visit));
}

function showMore() {
  const count = byId("list").children.length;
  byId("list").append(...matching.slice(count, count + PAGE_SIZE).map(card));
  byId("more").hidden = count + PAGE_SIZE >= matching.length;
}

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const outcomes = [...document.querySelectorAll("input:checked")].map((box) => box.value);
  const lowestGrade = Number(byId("grade").value);
  matching = visits.filter(
    (visit) =>
      outcomes.includes(visit.outcome) &&
      (visit.grade ?? 0) >= lowestGrade &&
      words.every((word) => visit.text.includes(word)),
  );
  byId("count").textContent = `${matching.length} of ${visits.length}`;
  byId("list").replaceChildren();
  showMore();
}

for (const visit of visits) {
  const images = visit.photos.map((photo) => photo.image);
  visit.text = [visit.patient, visit.visit, visit.reason, ...images].join(" ").toLowerCase();
}
byId("filters").oninput = filter;
byId("filters").onsubmit = (event) => event.preventDefault();
byId("more").onclick = showMore;
byId("close").onclick = () => byId("larger").close();
filter();
