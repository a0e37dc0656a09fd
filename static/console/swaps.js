// What htmx leaves to do around a swap. It keeps the focus itself, by id.

const inspector = document.getElementById("inspector");
let held = null;

function inSight(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > document.getElementById("toolbar").getBoundingClientRect().bottom && top < innerHeight;
}

// The reader's place is the focused control or, failing that, the parts in sight. There are
// several, because a part may leave the payload.
function places() {
  const parts = [...document.querySelectorAll(".part[id]")];
  const focused = document.activeElement.closest(".part[id], .message[id]");
  return [...(focused ? [focused] : []), ...parts]
    .filter(inSight)
    .map((element) => ({ id: element.id, top: element.getBoundingClientRect().top }));
}

document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (detail.shouldSwap && detail.target.matches("[data-steady]")) {
    const atTop = scrollY === 0 && detail.target.id === "refresh"; // new advice should be seen
    held = { xhr: detail.xhr, places: atTop ? [] : places() };
  }
});

document.addEventListener("htmx:afterSwap", ({ detail }) => {
  if (held?.xhr === detail.xhr) {
    const place = held.places.find(({ id }) => document.getElementById(id));
    if (place) scrollBy(0, document.getElementById(place.id).getBoundingClientRect().top - place.top);
    held = null;
  }
  if (detail.requestConfig.elt.matches("[data-folds]")) {
    detail.target.scrollIntoView({ block: "nearest" });
  }
  if (detail.target.id === "inspected" && !inspector.open) inspector.showModal();
});

inspector?.addEventListener("click", ({ clientX, target }) => {
  if (target === inspector && clientX < inspector.getBoundingClientRect().left) inspector.close();
});
