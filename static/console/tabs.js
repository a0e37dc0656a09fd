// On a phone the tabs scroll sideways, and the current one has to be in sight.

function showCurrent() {
  const tab = document.querySelector(".tabs [aria-current]");
  if (tab) tab.parentElement.scrollLeft = tab.offsetLeft - (tab.parentElement.clientWidth - tab.clientWidth) / 2;
}

showCurrent();
document.addEventListener("htmx:oobAfterSwap", ({ target }) => target.id === "toolbar" && showCurrent());
