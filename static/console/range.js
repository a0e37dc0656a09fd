// A range of messages. It is two numbers, so it may be far more than is loaded. It lasts through
// jumps and reloads within this session's history, and no further.

const KEY = `range ${location.pathname}`;
export const rangeForm = () => document.getElementById("range");
export const messageOf = (element) => Number(element.closest(".message[data-message]")?.dataset.message);

const arrival = performance.getEntriesByType("navigation")[0]?.type;
const fromHere = document.referrer && new URL(document.referrer).pathname === location.pathname;
if (arrival !== "reload" && !(arrival === "navigate" && fromHere)) sessionStorage.removeItem(KEY);

// The range is from `anchor` to `end`. With no end there is none, and the anchor waits for one.
let { anchor, end } = JSON.parse(sessionStorage.getItem(KEY)) ?? {};

export const hasRange = () => Boolean(rangeForm() && end);

function show({ typed } = {}) {
  const form = rangeForm();
  if (!form) return;
  const [first, last] = [Math.min(anchor, end), Math.max(anchor, end)];
  form.hidden = !end;
  if (end && !typed) [form.first.value, form.last.value] = [first, last];
  for (const message of document.querySelectorAll(".message[data-message]")) {
    message.classList.toggle("selected", Boolean(end) && first <= messageOf(message) && messageOf(message) <= last);
  }
}

function set(from, to, options) {
  [anchor, end] = [from, to];
  sessionStorage.setItem(KEY, JSON.stringify({ anchor, end }));
  show(options);
}

export const startRange = (message) => set(message, message);
export const extendRange = (message) => set(anchor ?? message, message);
export const clearRange = () => set(undefined, undefined);

// With text selected, shift-click goes on extending that.
const extending = ({ shiftKey, target }) =>
  shiftKey && rangeForm() && messageOf(target) && !target.closest("a, button, summary") && getSelection().isCollapsed;

document.addEventListener("mousedown", (event) => {
  if (extending(event)) {
    event.preventDefault();
    extendRange(messageOf(event.target));
  } else if (rangeForm() && !end && messageOf(event.target)) {
    set(messageOf(event.target), undefined);
  }
});
document.addEventListener("click", ({ target }) => target.closest("#clear-range") && clearRange());
document.addEventListener("input", ({ target: { form } }) => {
  if (form && form === rangeForm() && form.checkValidity()) {
    set(form.first.valueAsNumber, form.last.valueAsNumber, { typed: true });
  }
});
document.addEventListener("htmx:afterRequest", ({ detail }) => {
  if (detail.successful && detail.elt.closest("#range")) clearRange();
});
document.addEventListener("htmx:afterSwap", () => show({ typed: rangeForm()?.hidden === false }));
addEventListener("pageshow", ({ persisted }) => persisted && clearRange());
show();
