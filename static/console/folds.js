// A fold that has an id stays open when a refresh replaces it.

const open = new Set();

document.addEventListener(
  "toggle",
  ({ target }) => target.id && open[target.open ? "add" : "delete"](target.id),
  true,
);

document.addEventListener("htmx:afterSwap", () => {
  for (const id of open) document.getElementById(id)?.setAttribute("open", "");
});
