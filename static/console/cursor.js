// The part that keys act on.

import { folded, inSight, topOfSight } from "./sight.js";

const parts = () => [...document.querySelectorAll("#view .part[id]")].filter((part) => !folded(part));
let id = null;

// A cursor that has been scrolled away from is none: no key acts on what can't be seen.
export function current() {
  const part = document.getElementById(id);
  return part && inSight(part) ? part : null;
}

function mark() {
  document.querySelector(".part.current")?.classList.remove("current");
  document.getElementById(id)?.classList.add("current");
}

function take(part) {
  id = part.id;
  mark();
  part.focus({ preventScroll: true });
  return part;
}

export const settle = () => current() ?? step(1);

export function step(by) {
  const all = parts();
  const from = current();
  const whole = (part) => inSight(part) && part.getBoundingClientRect().top >= topOfSight();
  const part = from ? all[all.indexOf(from) + by] : (all.find(whole) ?? all.find(inSight) ?? all[0]);
  if (!part) {
    document.getElementById(by < 0 ? "earlier" : "later")?.click();
    return from;
  }
  const tall = part.offsetHeight > innerHeight - topOfSight();
  part.scrollIntoView({ block: tall ? "start" : "nearest" });
  return take(part);
}

function followHash() {
  const target = document.getElementById(location.hash.slice(1));
  const part = target?.closest(".part[id]") ?? (target?.matches(".message") && target.querySelector(".part"));
  if (!part) return;
  if (folded(part)) {
    part.closest(".fold > details").open = true;
    target.scrollIntoView();
  }
  take(part);
}

document.addEventListener("focusin", ({ target }) => {
  id = target.closest("#view .part[id]")?.id ?? id;
  mark();
});
document.addEventListener("htmx:afterSwap", mark);
addEventListener("hashchange", followHash);
followHash();
