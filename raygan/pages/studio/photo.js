// The photo to edit: choosing, dropping or pasting one, and showing it as the editor will see it.

import { resetBrush } from "./brush.js";
import { byId } from "./dom.js";
import { blobOf, postForm } from "./server.js";

let chosen = null;

/** A file's content is read at once, so the photo stays usable if the file is then moved. */
export class Photo {
  #content;
  #opened = null;

  constructor(file, mostBytes = Infinity) {
    this.name = file.name;
    this.#content = read(file, mostBytes);
  }

  /** Its content, the URL of an upright preview, and the output format that is most like its own. */
  async open(signal) {
    if (this.#opened) return this.#opened;
    const content = await this.#content;
    const reply = await postForm("images/previews", { image: content }, signal);
    this.#opened ??= { content, url: URL.createObjectURL(blobOf(reply.b64_json, "webp")), format: reply.own_format };
    return this.#opened;
  }
}

async function read(file, mostBytes) {
  if (file.size > mostBytes) throw new Error(`The photo is over the limit of ${mostBytes / 2 ** 20} MB.`);
  const bytes = await file.arrayBuffer().catch(() => {
    throw new Error("The file cannot be read. If it was moved or changed, choose it again.");
  });
  return new Blob([bytes]);
}

export const chosenPhoto = () => chosen?.photo;

export function onPhotoFile(use) {
  const take = (event, [file]) => {
    if (!file) return;
    event.preventDefault();
    use(file);
  };
  byId("file").onchange = (event) => {
    take(event, event.target.files);
    event.target.value = ""; // Or choosing the same file again would be no change.
  };
  document.onpaste = (event) => {
    // Copied cells and slides come with a picture of themselves.
    const isForField = event.target.matches("textarea, input") && event.clipboardData.getData("text/plain");
    if (!isForField) take(event, event.clipboardData.files);
  };
  document.ondragover = (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.add("dropping");
  };
  document.ondragleave = () => document.body.classList.remove("dropping");
  document.ondrop = (event) => {
    document.body.classList.remove("dropping");
    take(event, event.dataTransfer.files);
  };
}

export async function choosePhoto(photo, strokes = []) {
  chosen?.opening.abort();
  const opening = new AbortController();
  chosen = { photo, opening };
  byId("photo-name").textContent = byId("photo-name").title = photo.name;
  show("opening");
  resetBrush(strokes);
  try {
    const { url } = await photo.open(opening.signal);
    opening.signal.throwIfAborted();
    byId("preview").src = url;
    await byId("preview").decode();
    opening.signal.throwIfAborted();
    show("open");
  } catch (error) {
    if (!opening.signal.aborted) removePhoto(`${photo.name}: ${error.message}`);
  }
}

export function removePhoto(message = "") {
  chosen?.opening.abort();
  chosen = null;
  show("none", message);
  byId("file").focus();
}

byId("remove-photo").onclick = () => removePhoto();

function show(state, error = "") {
  byId("chooser").hidden = state !== "none";
  byId("photo").hidden = state === "none";
  byId("photo-opening").hidden = state !== "opening";
  byId("photo-open").hidden = state !== "open";
  byId("photo-error").textContent = error;
}
