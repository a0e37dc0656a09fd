// A form with `data-once` is answered with a secret, which a second click would replace by an error.

const RETRY_MS = 10_000; // for a person who has stopped the page from loading

const sent = new Set();

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.matches("[data-once]")) return;
  if (sent.has(form)) return event.preventDefault();
  sent.add(form);
  setTimeout(() => sent.delete(form), RETRY_MS);
});

addEventListener("pageshow", () => sent.clear());
