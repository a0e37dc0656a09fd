// The heap map: where the reader is, what is under the pointer, and going there.

import { partUrl } from "./inspector.js";
import { inSight } from "./sight.js";

const WIDTH = 1000;
const strip = () => document.getElementById("strip");
const clamp = (value, least, most) => Math.max(least, Math.min(value, most));
const parsed = new WeakMap();

function cells() {
  if (!parsed.has(strip())) {
    const rows = strip().dataset.cells?.split(" ").map((cell) => cell.split(",")) ?? [];
    const cell = ([first, last, end, fate], index) =>
      ({ first: +first, last: +last, start: +(rows[index - 1]?.[2] ?? 0), end: +end, fate });
    parsed.set(strip(), rows.map(cell));
  }
  return parsed.get(strip());
}

// Within a cell, parts are taken to be of one size. `share` says how far into the part.
function placeOf(part, share) {
  const { first, last, start, end } =
    cells().findLast((cell) => cell.first <= part && part <= cell.last) ?? cells().at(-1);
  return Math.min(start + ((end - start) * (part - first + share)) / (last - first + 1), end);
}

function partAt(x) {
  const { first, last, start, end, fate } = cells().find((cell) => x < cell.end) ?? cells().at(-1);
  const share = end > start ? (x - start) / (end - start) : 0;
  // Only a cell's ends are sure to have its fate, and what is not collected is worth a sure hit.
  const between = clamp(first + Math.floor(share * (last - first + 1)), first, last);
  return { part: ["collected", "trimmed", "replaced"].includes(fate) ? between : share < 0.5 ? first : last, fate };
}

function place(selector, x, text) {
  const element = strip().querySelector(selector);
  element.hidden = x === null;
  element.style.setProperty("--x", `${(100 * x) / WIDTH}%`);
  if (text) element.textContent = text;
  return element;
}

let pointed = null;

function point(x) {
  if (!cells().length) return;
  pointed = x === null ? null : clamp(x, 0, WIDTH);
  const { part, fate } = partAt(pointed ?? 0);
  const text = `Part ${part}, ${fate}`;
  place(".needle", pointed);
  place(".tip", pointed, text);
  strip().ariaValueNow = part;
  strip().ariaValueText = text;
}

let reading = 0;

function showReader() {
  const parts = [...document.querySelectorAll("#view .part[id]")].filter(inSight).map(({ id }) => +id.slice(1));
  if (!cells().length || !parts.length) return void place(".reader", null);
  reading = placeOf(Math.min(...parts), 0);
  place(".reader", reading).style.width = `${(100 * (placeOf(Math.max(...parts), 1) - reading)) / WIDTH}%`;
}

function go(part) {
  if (document.querySelector(`.transcript #p${part}`)) {
    location.hash = `p${part}`;
    document.getElementById(`p${part}`).closest(".fold > details")?.setAttribute("open", "");
    document.getElementById(`p${part}`).scrollIntoView();
  } else {
    location.assign(`${partUrl(part)}?${document.querySelector(".transcript")?.dataset.filter ?? ""}`);
  }
}

function under({ clientX }) {
  const { left, width } = strip().getBoundingClientRect();
  return (WIDTH * (clientX - left)) / width;
}

const onMap = ({ target }) => target.closest?.("#heap-map") && cells().length;

document.addEventListener("pointermove", (event) => {
  if (onMap(event)) point(under(event));
  else if (pointed !== null && document.activeElement !== strip()) point(null);
});
document.addEventListener("click", (event) => {
  if (!onMap(event)) return;
  go(event.target.dataset.part ?? partAt(under(event)).part);
  strip().blur();
});
document.addEventListener("focusin", (event) => onMap(event) && point(pointed ?? reading));
document.addEventListener("focusout", (event) => onMap(event) && point(null));
document.addEventListener("keydown", (event) => {
  if (!onMap(event)) return;
  const step = { ArrowLeft: -10, ArrowRight: 10, PageUp: -100, PageDown: 100, Home: -WIDTH, End: WIDTH }[event.key];
  if (step) point(pointed + step);
  else if (event.key === "Enter") go(partAt(pointed).part);
  else return;
  event.preventDefault();
});

let frame;
for (const name of ["scroll", "resize", "htmx:afterSettle"]) {
  addEventListener(name, () => {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(showReader);
  });
}
showReader();
