// Forms that write, in the console and the admin: each is sent once, and none loses what was typed.

const CSRF_FIELD = "csrfmiddlewaretoken";
// A page that is still here after this long has had its request stopped.
const SENDING_MS = 15000;
const signedOut = document.getElementById("signed-out");
const { signIn } = signedOut.dataset;

export function edited(field) {
  if (field.options) {
    const initial = [...field.options].findLast((option) => option.defaultSelected) ?? field.options[0];
    return initial && !initial.selected;
  }
  if (["checkbox", "radio"].includes(field.type)) return field.checked !== field.defaultChecked;
  return field.value !== field.defaultValue;
}

const writes = (form) => Boolean(form?.querySelector(`[name=${CSRF_FIELD}]`));
const fieldsOf = (form) => [...form.querySelectorAll("input, textarea, select")];

// Signing in again, in another tab, replaces the token that this page was given.
function renewToken(form) {
  const token = document.cookie.match(/(?:^|; )ctxgc_csrf=(\w+)/)?.[1];
  if (token) form.querySelector(`[name=${CSRF_FIELD}]`).value = token;
}

// The sign-in page sends on whoever is signed in.
async function isSignedOut() {
  const response = await fetch(signIn, { method: "HEAD", redirect: "manual" }).catch(() => null);
  return Boolean(response?.ok);
}

// By the second click of a double click, Pin may have turned into Release, or Undo moved on a run.
document.addEventListener("click", (event) => {
  const button = event.target.closest("button, input[type=submit]");
  if (event.detail > 1 && writes(button?.form)) {
    event.preventDefault();
    event.stopPropagation();
  }
}, { capture: true });

let sending = null;
let checked = null;
let timer;

document.addEventListener("submit", ({ target }) => writes(target) && renewToken(target), { capture: true });

// On the window, so that htmx and other scripts have had their turn.
addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (event.defaultPrevented || !writes(form) || form === checked) return;
  if (form === sending) return event.preventDefault();
  sending = form;
  clearTimeout(timer);
  timer = setTimeout(() => (sending = null), SENDING_MS);
  if (!fieldsOf(form).some((field) => field.type !== "hidden" && (edited(field) || field.matches("textarea")))) return;
  event.preventDefault();
  if (await isSignedOut()) {
    sending = null;
    signedOut.showModal();
  } else {
    checked = form;
    form.requestSubmit(submitter);
    checked = null;
  }
});
addEventListener("pageshow", () => (sending = null));

document.addEventListener("htmx:confirm", ({ detail }) => {
  const form = detail.elt.closest("form");
  if (writes(form)) renewToken(form);
});

document.addEventListener("htmx:beforeOnLoad", (event) => {
  const lapsed = event.detail.xhr.getResponseHeader("HX-Redirect")?.startsWith(signIn);
  if (lapsed && [...document.forms].filter(writes).flatMap(fieldsOf).some(edited)) {
    event.preventDefault();
    if (!signedOut.open) signedOut.showModal();
  }
});
