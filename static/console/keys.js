// Single keys: how they are bound, and those that work on every page.

const help = document.getElementById("keys");
const wanted = document.getElementById("keys-on");

// `actions` maps keys to functions. One that returns false leaves its key to the browser.
export function bindKeys(actions) {
  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    const combined = event.metaKey || ((event.ctrlKey || event.altKey) && !event.getModifierState("AltGraph"));
    if (combined || event.defaultPrevented || event.isComposing || help.open) return;
    const typing = target.matches("input:not([type=checkbox], [type=radio]), textarea, select");
    if (key !== "Escape" && (typing || (!wanted.checked && key !== "?"))) return;
    if (Object.hasOwn(actions, key) && actions[key](event) !== false) event.preventDefault();
  });
}

function search() {
  const box = [...document.querySelectorAll("input[name=q]")].find((input) => input.checkVisibility());
  box?.focus();
  box?.select();
  return Boolean(box);
}

wanted.checked = !localStorage.getItem("keys-off");
wanted.addEventListener("change", () => localStorage.setItem("keys-off", wanted.checked ? "" : "yes"));
document.addEventListener("click", ({ target }) => target.closest("[data-shows-keys]") && help.showModal());
bindKeys({ "/": search, "?": () => help.showModal() });
