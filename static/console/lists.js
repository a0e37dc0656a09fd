// The overview and the log: filters that keep the address, and selecting rows.

let lastPicked = null;
let factsTop = 0;

const boxes = () => [...document.querySelectorAll(".selection [name=session]")];

function count() {
  const all = document.querySelector("[data-picks-all]");
  if (!all) return;
  const picked = boxes().filter((box) => box.checked).length;
  all.checked = picked === boxes().length;
  all.indeterminate = picked > 0 && !all.checked;
  document.querySelector(".picked").value = `${picked} selected`;
}

document.addEventListener("click", ({ target, shiftKey }) => {
  if (!target.matches(".selection [type=checkbox]")) return;
  const rows = boxes();
  const ends = [rows.indexOf(lastPicked), rows.indexOf(target)].sort((a, b) => a - b);
  const range = shiftKey && ends[0] >= 0 ? rows.slice(ends[0], ends[1] + 1) : [];
  for (const box of target.matches("[data-picks-all]") ? rows : range) box.checked = target.checked;
  lastPicked = target;
  count();
});

document.addEventListener("keydown", ({ key, target }) => {
  if (key !== "Escape" || !target.closest(".selection")) return;
  for (const box of boxes()) box.checked = false;
  count();
});

document.addEventListener("htmx:configRequest", ({ detail }) => {
  if (detail.elt.matches(".list-filters")) {
    for (const [name, value] of [...detail.formData]) if (!value) detail.formData.delete(name);
  } else if (detail.elt.id === "refresh" && document.querySelector(".list-filters")) {
    detail.path = location.pathname + location.search;
  }
});

document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  factsTop = document.getElementById("facts")?.scrollTop ?? 0;
  if (!detail.shouldSwap || !detail.requestConfig.elt.matches(".list-filters")) return;
  history.replaceState(null, "", detail.xhr.responseURL);
  for (const link of document.querySelectorAll("[data-days]")) {
    const query = new URLSearchParams(location.search);
    query.set("days", link.dataset.days);
    link.search = query;
  }
});

document.addEventListener("htmx:afterSwap", () => document.getElementById("facts")?.scrollTo(0, factsTop));
addEventListener("pageshow", count);
