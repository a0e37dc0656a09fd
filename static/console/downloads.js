// The download menu closes as a menu does: on a choice, a click elsewhere, or Escape.

const open = () => document.querySelector(".downloads[open]");

document.addEventListener("click", ({ target }) => {
  if (!target.closest(".downloads summary")) open()?.removeAttribute("open");
});
document.addEventListener("keydown", ({ key }) => {
  if (key !== "Escape") return;
  open()?.querySelector("summary").focus();
  open()?.removeAttribute("open");
});
