// The caption field, and how the model reads what is in it.

import { button, byId, element } from "./dom.js";
import { postJson } from "./server.js";

const PAUSE_MILLISECONDS = 350;
const field = byId("caption");
let task, timer;
let check = new AbortController();

field.oninput = () => {
  clearTimeout(timer);
  timer = setTimeout(showReading, PAUSE_MILLISECONDS);
};

field.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  field.form.requestSubmit();
};

export const readCaption = (task, prompt, signal) => postJson(`captions/${task}`, { prompt }, signal);

export function setCaption(text) {
  field.value = text;
  showReading();
}

/** The editor may be another model than the generator, with other words. */
export function readFor(newTask) {
  task = newTask;
  showReading();
}

/** One sentence on the words that the model changed or left out, or nothing. */
export function summary(reading) {
  const unknown = reading.unknown_words.join(", ");
  return `${replacements(reading)} ${unknown && `Unknown, and left out: ${unknown}.`}`.trim();
}

function replacements(reading) {
  const pairs = Object.entries(reading.replaced_words).map(([word, known]) => `“${word}” as “${known}”`);
  return pairs.length ? `Reading ${pairs.join(", ")}.` : "";
}

async function showReading() {
  check.abort();
  const { signal } = (check = new AbortController());
  // If this fails, so will the request for pictures, which then says why.
  const reading = field.value.trim() && (await readCaption(task, field.value, signal).catch(() => null));
  if (!signal.aborted) byId("reading").replaceChildren(...(reading ? notes(reading) : []));
}

function* notes(reading) {
  if (reading.problem) yield element("p", { className: "error" }, reading.problem);
  if (summary(reading)) yield element("p", { className: "quiet" }, summary(reading));
  for (const [word, nearest] of Object.entries(reading.nearest_words)) {
    const choices = nearest.map((known) => button(known, () => replaceWord(word, known)));
    if (choices.length) yield element("div", { className: "row" }, `Near “${word}”:`, ...choices);
  }
}

function replaceWord(word, known) {
  const whole = new RegExp(`(?<![\\p{L}\\p{N}])${RegExp.escape(word)}(?![\\p{L}\\p{N}])`, "giu");
  setCaption(field.value.normalize("NFKC").replace(whole, () => known));
  field.focus();
}
