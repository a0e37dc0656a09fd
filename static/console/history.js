// Keeps the transcript up to date. Only rows near the reader are checked; others wait their turn.

import { folded, topOfSight } from "./sight.js";

const ROWS_ABOVE = 15;
const ROWS_BELOW = 45;
const SCROLL_PAUSE_MS = 80;

const refresh = document.getElementById("refresh");
const transcript = () => document.getElementById("transcript");
const version = () => Number(document.getElementById("session-head").dataset.version);
const behind = (element) => Number(element.dataset.version) < version();
const near = (element) => {
  const { top, bottom } = element.getBoundingClientRect();
  return top < innerHeight * 1.25 && bottom > -innerHeight / 4;
};

function rowsAround() {
  const rows = [...transcript().querySelectorAll("[data-stamp]")].filter((row) => !folded(row));
  const sight = topOfSight();
  const first = rows.findLastIndex((row) => row.getBoundingClientRect().top < sight);
  return rows.slice(Math.max(0, first - ROWS_ABOVE), first + ROWS_BELOW);
}

function catchUp() {
  const end = document.getElementById("end");
  if (end && behind(end) && near(end)) htmx.trigger(end, "catch-up");
  const stale = rowsAround().some((row) => behind(row) && near(row));
  if (stale && !refresh.matches(".htmx-request")) htmx.trigger(refresh, "catch-up");
}

let asked = { of: null, rows: [] };

refresh.addEventListener("htmx:configRequest", ({ detail: { formData } }) => {
  asked = { of: transcript(), rows: rowsAround() };
  for (const [name, value] of new URLSearchParams(asked.of.dataset.filter)) formData.append(name, value);
  for (const row of asked.rows) {
    formData.append("row", row.id.replace("row-", ""));
    formData.append("stamp", row.dataset.stamp);
  }
});

refresh.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (asked.of !== transcript()) { // the filter has changed meanwhile, and those rows are gone
    detail.shouldSwap = false;
    htmx.trigger(refresh, "catch-up");
  }
});

refresh.addEventListener("htmx:afterRequest", ({ detail }) => {
  if (detail.successful) for (const row of asked.rows) row.dataset.version = version();
});

document.addEventListener("htmx:afterSwap", ({ detail }) => {
  if (detail.requestConfig?.elt.id !== "part-filter") return;
  const { filter } = transcript().dataset;
  history.replaceState(null, "", location.pathname + (filter && `?${filter}`));
});

let timer;
for (const name of ["scroll", "resize", "toggle", "htmx:afterSettle"]) {
  addEventListener(name, () => {
    clearTimeout(timer);
    timer = setTimeout(catchUp, SCROLL_PAUSE_MS);
  }, { capture: name === "toggle" });
}
