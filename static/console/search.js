// The search page: its address follows the form, and the arrow keys move through the results.

const form = document.getElementById("search");
const query = document.getElementById("query");
const STEPS = { ArrowDown: 1, ArrowUp: -1 };

query.setSelectionRange(query.value.length, query.value.length);

form.addEventListener("htmx:configRequest", ({ detail }) => {
  for (const [name, value] of [...detail.formData]) if (!value) detail.formData.delete(name);
  const asked = String(new URLSearchParams(detail.formData));
  history.replaceState(null, "", asked ? `?${asked}` : location.pathname);
});

// The button is about to go, so its result takes the focus.
document.getElementById("results").addEventListener("submit", ({ target }) => {
  target.closest(".hit").querySelector(".hit-link").focus();
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (!(key in STEPS) || event.isComposing || event.altKey || event.ctrlKey || event.metaKey) return;
  const stops = [query, ...document.querySelectorAll(".hit-link")];
  const here = stops.indexOf(target.closest(".hit")?.querySelector(".hit-link") ?? target);
  if (here < 0 && target !== document.body) return;
  const next = stops[Math.max(here, 0) + STEPS[key]];
  if (!next) return;
  event.preventDefault();
  next.focus();
  next.closest(".hit")?.scrollIntoView({ block: "nearest" });
});
