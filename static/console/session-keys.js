// The keys of a session's views. _keys.html lists them.

import { current, settle, step } from "./cursor.js";
import { closeInspector, inspect, inspecting } from "./inspector.js";
import { bindKeys } from "./keys.js";
import { clearRange, extendRange, hasRange, messageOf, rangeForm, startRange } from "./range.js";

const numberOf = (part) => part.id.slice(1);

function move(by) {
  const part = step(by);
  if (part && inspecting()) inspect(numberOf(part));
  return part;
}

function select() {
  const part = rangeForm() && settle();
  if (part) (hasRange() ? extendRange : startRange)(messageOf(part));
  return part;
}

function extend(by) {
  const from = hasRange() ? settle() : select();
  if (!from) return;
  let part = from;
  for (let last = null; part !== last && messageOf(part) === messageOf(from); ) [last, part] = [part, step(by)];
  extendRange(messageOf(part));
}

const setState = (state, { whole } = {}) => ({ repeat }) => {
  const form = document.getElementById("keyed");
  const part = current();
  if (repeat || !form) return;
  if (hasRange()) return rangeForm().querySelector(`[value=${state}]`).click();
  const chosen = part && (whole ? { message: messageOf(part) } : { part: numberOf(part) });
  if (chosen?.message || chosen?.part) {
    const request = { source: form, target: "#notices", values: { state, ...chosen } };
    htmx.ajax("POST", form.action, request).catch(() => {}); // notices.js reports a failure
  }
};

function enter({ target }) {
  if (!current() || !target.matches("body, .part")) return false;
  inspect(numberOf(current()));
}

function escape({ target }) {
  if (target.closest(".top")) return false;
  if (inspecting()) closeInspector();
  else if (hasRange()) clearRange();
  else return false;
}

const press = (id) => () => document.getElementById(id)?.click();

document.addEventListener("click", ({ target }) => {
  if (target.closest("#select-range") && select()) rangeForm().last.select();
});

bindKeys({
  j: () => move(1),
  k: () => move(-1),
  J: () => extend(1),
  K: () => extend(-1),
  g: press("first"),
  G: press("newest"),
  v: select,
  p: setState("PINNED"),
  x: setState("PRUNED"),
  r: setState("AUTO"),
  P: setState("PINNED", { whole: true }),
  X: setState("PRUNED", { whole: true }),
  R: setState("AUTO", { whole: true }),
  s: () => hasRange() && press("summarize-range")(),
  Enter: enter,
  Escape: escape,
});
