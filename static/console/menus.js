// A menu closes on a choice, a click elsewhere, or Escape.

const open = () => document.querySelectorAll(".menu[open]");

document.addEventListener("click", ({ target }) => {
  for (const menu of open()) {
    if (!menu.querySelector("summary").contains(target)) menu.open = false;
  }
});
document.addEventListener("keydown", ({ key }) => {
  if (key !== "Escape") return;
  for (const menu of open()) {
    menu.querySelector("summary").focus();
    menu.open = false;
  }
});
