// The history: an entry for each request, which waits, fails or finishes without holding up the others.

import { byId, element, fromTemplate } from "./dom.js";
import { fetchPictures } from "./pictures.js";
import { view } from "./viewer.js";

const SLOW_MILLISECONDS = 15_000;

/** `actions` has `restore(request, seed)` and, if the server edits, `edit(file)`. */
export function addEntry(request, actions) {
  const entry = new Entry(request, actions);
  byId("history").prepend(entry.article);
  entry.run();
}

class Entry {
  article = fromTemplate("entry");
  #request;
  #actions;
  #urls = [];

  constructor(request, actions) {
    this.#request = request;
    this.#actions = actions;
    this.article.dataset.task = request.task;
    this.#part("h2").textContent = request.prompt;
    this.#part(".facts").textContent = facts(request);
    this.#part(".retry").onclick = () => this.run();
    this.#part(".reuse").onclick = () => actions.restore(request);
    this.#part(".delete").onclick = () => {
      this.#urls.forEach(URL.revokeObjectURL);
      this.article.remove();
    };
  }

  async run() {
    const { photo, count } = this.#request;
    const controller = new AbortController();
    this.#part(".cancel").onclick = () => controller.abort(new Error("Cancelled."));
    const blanks = Array.from({ length: photo ? 2 : count }, () => element("div", { className: "waiting" }));
    this.#show("waiting", photo ? "Editing…" : "Drawing…", blanks);
    this.article.scrollIntoView({ block: "nearest" });
    const slow = setTimeout(() => this.#show("waiting", "Still waiting for the server…", blanks), SLOW_MILLISECONDS);
    try {
      const { pictures, note, before } = await fetchPictures(this.#request, controller.signal);
      const figures = pictures.map((picture) => this.#figure(picture, before));
      this.#show("done", note, before ? [this.#beforeFigure(before), ...figures] : figures);
    } catch (error) {
      this.#show("failed", error.message, []);
    } finally {
      clearTimeout(slow);
    }
  }

  #show(state, status, figures) {
    const hadFocus = this.article.contains(document.activeElement);
    this.article.dataset.state = state;
    this.#part(".status").textContent = status;
    this.#part(".pictures").replaceChildren(...figures);
    // The button that had the focus may be hidden now.
    if (hadFocus) this.#part({ waiting: ".cancel", failed: ".retry", done: ".reuse" }[state]).focus();
  }

  #figure({ file, seed }, before) {
    const figure = fromTemplate("picture");
    const part = (selector) => figure.querySelector(selector);
    const url = this.#urlFor(file);
    const description = `${this.#request.prompt}, seed ${seed}`;
    Object.assign(part("img"), { src: url, alt: description });
    Object.assign(part("a"), { href: url, download: file.name });
    part(".view").onclick = () => view(part("img"), before?.url);
    part(".seed").textContent = `Seed ${seed}`;
    part(".seed").onclick = () => this.#actions.restore(this.#request, seed);
    part(".edit").hidden = !this.#actions.edit;
    part(".edit").onclick = () => this.#actions.edit(file);
    return figure;
  }

  #beforeFigure({ url, mask }) {
    const layers = element("div", { className: "layers" }, element("img", { src: url, alt: "Before the edit" }));
    if (mask) layers.append(element("img", { src: this.#urlFor(mask), alt: "", className: "mask" }));
    const label = mask ? "Before, with the marked region" : "Before";
    return element("figure", {}, layers, element("figcaption", { className: "quiet" }, label));
  }

  #urlFor(blob) {
    this.#urls.push(URL.createObjectURL(blob));
    return this.#urls.at(-1);
  }

  #part(selector) {
    return this.article.querySelector(selector);
  }
}

function facts({ photo, strength }) {
  return photo ? `Strength ${strength} · ${photo.name}` : "";
}
