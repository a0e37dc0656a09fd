// The import page: files are sent one at a time, as soon as they are chosen or dropped.

import { causeOf } from "./notices.js";

const WANTED = /\.(json|jsonl|ndjson|md|zip|tar|tgz|tbz2|txz|tzst|gz|bz2|xz|zst)$/i;
const form = document.getElementById("drop");
const sending = document.getElementById("sending");
const unsent = document.getElementById("unsent");
let queue = Promise.resolve();

// The server has no report on these files, so each stays listed until the page is left.
function fail(text) {
  const item = document.createElement("li");
  item.textContent = text;
  unsent.querySelector("ul").append(item);
  unsent.hidden = false;
}

function send(file, folder) {
  const name = folder ? `${folder}/${file.name}` : file.name;
  const body = new FormData(form);
  body.set("file", file);
  body.set("folder", folder);
  const [label, bar] = sending.children;
  label.textContent = `Sending ${name}`;
  bar.value = 0;
  sending.hidden = false;
  return new Promise((resolve) => {
    const xhr = new XMLHttpRequest();
    xhr.open("POST", form.action);
    xhr.setRequestHeader("HX-Request", "true");
    xhr.upload.onprogress = ({ loaded, total }) => (bar.value = loaded / total);
    xhr.onloadend = () => {
      sending.hidden = true;
      if (xhr.getResponseHeader("HX-Redirect")) location.reload();
      else if (xhr.status === 204) document.body.dispatchEvent(new Event("uploaded"));
      else fail(`${name} was not sent. ${xhr.status ? causeOf(xhr) : "The connection broke."}`);
      resolve();
    };
    xhr.send(body);
  });
}

function enqueue(files, folder = "") {
  if (!form.reportValidity()) return;
  for (const file of files) queue = queue.then(() => send(file, folder));
}

// Asks the browser for a file or a folder's next entries. Gives nothing if that fails.
function read(entry, ask) {
  return new Promise(ask).catch(() => fail(`${entry.fullPath.slice(1)} was not sent. It can’t be read.`));
}

async function* filesIn(folder) {
  const reader = folder.createReader();
  for (let entries; (entries = await read(folder, reader.readEntries.bind(reader)))?.length; ) {
    for (const entry of entries.filter(({ name }) => !name.startsWith("."))) {
      if (entry.isDirectory) yield* filesIn(entry);
      else {
        const file = await read(entry, entry.file.bind(entry));
        if (file) yield [file, folder.fullPath.slice(1)];
      }
    }
  }
}

async function enqueueFolder(folder) {
  let others = 0;
  for await (const [file, path] of filesIn(folder)) {
    if (WANTED.test(file.name)) enqueue([file], path);
    else others += 1;
  }
  if (others) fail(`Left out ${others} of the files in ${folder.name}: not JSON, Markdown or an archive.`);
}

form.elements.file.addEventListener("change", ({ target }) => {
  enqueue([...target.files]);
  target.value = "";
});
form.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  form.classList.add("over");
});
document.addEventListener("dragleave", () => form.classList.remove("over"));
document.addEventListener("drop", (event) => {
  form.classList.remove("over");
  for (const item of [...event.dataTransfer.items].filter(({ kind }) => kind === "file")) {
    event.preventDefault();
    const entry = item.webkitGetAsEntry();
    if (entry?.isDirectory) enqueueFolder(entry);
    else enqueue([item.getAsFile()]);
  }
});
addEventListener("beforeunload", (event) => sending.hidden || event.preventDefault());
