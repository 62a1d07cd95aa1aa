// The origin's private file system, from the worker.
let folder;

export async function readAll() {
  try {
    folder = await (await navigator.storage.getDirectory()).getDirectoryHandle("flowrs", { create: true });
    const files = {};
    for await (const [name, handle] of folder) files[name] = await (await handle.getFile()).text();
    return files;
  } catch (error) {
    throw new Error(`This browser gives the page no private storage, so no thread could be kept. A private window, or blocked site data, can be the cause. (${error.message})`);
  }
}

export const read = async (name) => (await folder.getFileHandle(name)).getFile();

export async function write(name, at, text) {
  let file;
  try {
    file = await (await folder.getFileHandle(name, { create: at === 0 })).createSyncAccessHandle();
    if (file.getSize() < at) throw new DOMException("", "NotFoundError");
    const bytes = new TextEncoder().encode(text);
    file.truncate(at);
    if (file.write(bytes, { at }) !== bytes.length) throw new DOMException("", "QuotaExceededError");
    file.flush();
    return "";
  } catch (error) {
    return causeOf(error);
  } finally {
    file?.close();
  }
}

export const remove = (name) => folder.removeEntry(name).then(() => "", (error) => (error.name === "NotFoundError" ? "" : causeOf(error)));

function causeOf({ name, message }) {
  if (name === "QuotaExceededError") return "This browser's storage is full. Delete a thread or a graph, or free some disk.";
  if (name === "NotFoundError") return "This page's storage has been cleared. Download what you want to keep, and load the page again.";
  return `This browser's storage refuses to write (${message}). Load the page again.`;
}
