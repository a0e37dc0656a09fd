// Polls the session, and raises `session-changed` when the page is behind it.

import { edited } from "./forms.js";

const POLL_MS = 2000;
const LONGEST_WAIT_MS = 30000;
const head = () => document.getElementById("session-head");

let told = { version: null, job: "" };
let wait = POLL_MS;
let timer;

// A refresh waits for as long as it would replace what the reader is typing or has selected.
function wouldDisturb() {
  const replaced = document.getElementById("refresh")?.getAttribute("hx-select-oob") ?? "#session-head";
  const selection = getSelection();
  const fields = [...document.querySelectorAll("input, textarea, select")];
  return [
    ...fields.filter((field) => field === document.activeElement || edited(field)),
    selection.isCollapsed ? null : selection.anchorNode.parentElement,
  ].some((element) => element?.closest(replaced));
}

function tell(pulse) {
  const behind = pulse.version > Number(head().dataset.version) && pulse.version !== told.version;
  const asked = pulse.exchange > Number(head().dataset.exchange) && pulse.exchange !== told.exchange;
  if ((behind || asked || pulse.job !== told.job) && !wouldDisturb()) {
    told = pulse;
    htmx.trigger(document.body, "session-changed");
  }
}

async function poll() {
  if (document.hidden) return;
  const response = await fetch(head().dataset.pulse, { redirect: "manual" }).catch(() => null);
  const pulse = response?.ok ? await response.json().catch(() => null) : null;
  if (pulse) tell(pulse);
  document.getElementById("offline").hidden = Boolean(pulse);
  wait = pulse ? POLL_MS : Math.min(2 * wait, LONGEST_WAIT_MS);
  clearTimeout(timer);
  timer = setTimeout(poll, wait);
}

timer = setTimeout(poll, wait);
document.addEventListener("visibilitychange", poll);
document.addEventListener("htmx:afterRequest", ({ detail }) => {
  if (detail.elt.id === "refresh" && !detail.successful) told = { version: null, job: null };
});
