// The inspector. It is not modal, so keys go on working beside it, and the URL says what it shows.

const inspector = document.getElementById("inspector");
const inspected = document.getElementById("inspected");

export const partUrl = (part) => `${inspector.dataset.parts}${part}/`;
export const inspecting = () => inspector.open;
export const closeInspector = () => inspector.close();

export function inspect(part) {
  htmx.ajax("GET", `${partUrl(part)}story/`, { source: inspected, target: inspected }).catch(() => {});
}

function noteInUrl(part) {
  const url = new URL(location);
  if (part) url.searchParams.set("inspect", part);
  else url.searchParams.delete("inspect");
  history.replaceState(null, "", url);
}

inspected.addEventListener("htmx:afterSwap", ({ target }) => {
  if (target !== inspected) return;
  inspector.open = true; // show() would take the focus from the transcript
  inspector.scrollTop = 0;
  if (!document.activeElement.matches(".part") || inspector.offsetWidth >= document.body.offsetWidth) {
    inspector.querySelector("button").focus();
  }
  noteInUrl(inspected.firstElementChild.dataset.part);
});

inspector.addEventListener("close", () => {
  if (inspector.open) return;
  for (const child of [...inspected.children]) htmx.swap(child, "", { swapStyle: "delete" });
  noteInUrl(null);
  document.querySelector(".part.current")?.focus({ preventScroll: true });
});

document.addEventListener("click", (event) => {
  const part = event.target.closest("[data-inspects]")?.dataset.inspects;
  if (part && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    inspect(part);
  }
});

const asked = new URLSearchParams(location.search).get("inspect");
if (/^\d+$/.test(asked)) inspect(asked);
