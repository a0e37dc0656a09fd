// Notices: a success fades by itself, and a failure stays until it is dismissed.

const SHOWN_MS = 8000;
const notices = document.getElementById("notices");

function fade() {
  for (const notice of notices.querySelectorAll(".notice:not(.failed)")) {
    setTimeout(() => notice.remove(), SHOWN_MS);
  }
}

export function fail(text) {
  const notice = document.getElementById("failure").content.cloneNode(true);
  notice.querySelector("p").textContent = text;
  notices.replaceChildren(notice);
}

export function causeOf(xhr) {
  if (xhr.getResponseHeader("Content-Type")?.startsWith("text/plain")) return xhr.responseText;
  if (xhr.status === 403) return "This page has expired. Reload it and try again.";
  return `The server failed with error ${xhr.status}. Try again, or reload the page.`;
}

fade();
notices.addEventListener("htmx:afterSwap", fade);
notices.addEventListener("click", ({ target }) => target.closest("button[type=button]")?.closest(".notice").remove());
document.addEventListener("htmx:responseError", ({ detail }) => fail(causeOf(detail.xhr)));
document.addEventListener("htmx:sendError", () =>
  fail("The server can’t be reached. Check that ctxgc is running, then try again."),
);
