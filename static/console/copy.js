// A button with `data-copy` puts what that address answers on the clipboard.

const SHOWN_MS = 2500;

async function read(address) {
  const response = await fetch(address, { redirect: "error" });
  if (!response.ok) throw new Error(response.statusText);
  return new Blob([await response.text()], { type: "text/plain" });
}

document.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-copy]");
  if (!button) return;
  try {
    // Safari lets only the click itself write, so the item is made before its text has come.
    await navigator.clipboard.write([new ClipboardItem({ "text/plain": read(button.dataset.copy) })]);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Can’t copy here: download it";
  }
  setTimeout(() => (button.textContent = "Copy"), SHOWN_MS);
});
