// What htmx leaves to do around a swap. It keeps the focus itself, by id.

import { inSight } from "./sight.js";

let held = null;

// The reader's place is the focused control or, failing that, the parts in sight. There are
// several, because a part may leave the payload.
function places() {
  const parts = [...document.querySelectorAll(".part[id]")];
  const focused = document.activeElement.closest(".part[id], .message[id]");
  return [...(focused ? [focused] : []), ...parts]
    .filter(inSight)
    .map((element) => ({ id: element.id, top: element.getBoundingClientRect().top }));
}

function selected() {
  const { anchorNode, anchorOffset, focusNode, focusOffset, isCollapsed } = getSelection();
  return isCollapsed ? null : [anchorNode, anchorOffset, focusNode, focusOffset];
}

function restore({ places, ends }) {
  if (ends?.[0].isConnected && ends[2].isConnected) getSelection().setBaseAndExtent(...ends);
  const place = places.find(({ id }) => document.getElementById(id));
  if (place) scrollBy(0, document.getElementById(place.id).getBoundingClientRect().top - place.top);
}

document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (detail.shouldSwap && detail.target.matches("[data-steady]")) {
    const atTop = scrollY === 0 && detail.target.id === "refresh"; // new advice should be seen
    held = { xhr: detail.xhr, places: atTop ? [] : places(), ends: selected() };
  }
});

document.addEventListener("htmx:afterSwap", ({ detail }) => {
  if (held?.xhr === detail.xhr) {
    restore(held);
    held = null;
  }
  if (detail.requestConfig.elt.matches("[data-folds]")) {
    detail.target.scrollIntoView({ block: "nearest" });
  }
});
