// A button with `data-copy` puts on the clipboard what that address answers, or the text of that #id.

const SHOWN_MS = 2500;

const elementAt = (address) => address.startsWith("#") && document.querySelector(address);

async function read(address) {
  if (elementAt(address)) return new Blob([elementAt(address).textContent], { type: "text/plain" });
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
    const element = elementAt(button.dataset.copy);
    if (element) getSelection().selectAllChildren(element);
    button.textContent = element ? "Selected: copy it" : "Can’t copy here: download it";
  }
  setTimeout(() => (button.textContent = "Copy"), SHOWN_MS);
});
