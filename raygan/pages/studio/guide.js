// What a model understands: example captions, and a list of its words to search.

import { setCaption } from "./caption.js";
import { button, byId } from "./dom.js";

const WORDS_SHOWN = 40;
const caption = byId("caption");

byId("word-filter").onkeydown = (event) => {
  if (event.key === "Enter") event.preventDefault(); // It would submit the form.
};

export function showGuide({ examples, words }) {
  caption.placeholder = examples[0] ?? "Describe the picture";
  byId("examples-panel").hidden = !examples.length;
  byId("examples").replaceChildren(...examples.map((example) => button(example, () => tryExample(example))));
  byId("words-panel").hidden = !words.length;
  byId("words-panel").open ||= !examples.length;
  byId("word-filter").oninput = () => showWords(words);
  showWords(words);
}

/** In one column, the guide lies between the form and the pictures. */
export function foldGuideIfInTheWay() {
  if (byId("history").offsetLeft > caption.form.offsetLeft) return;
  byId("examples-panel").open = byId("words-panel").open = false;
}

function tryExample(example) {
  setCaption(example);
  caption.form.requestSubmit();
}

function showWords(words) {
  const start = byId("word-filter").value.trim().toLowerCase();
  const found = words.filter((word) => word.startsWith(start));
  const add = (word) => setCaption(`${caption.value.trimEnd()} ${word}`.trimStart());
  byId("words").replaceChildren(...found.slice(0, WORDS_SHOWN).map((word) => button(word, () => add(word))));
  const more = found.length > WORDS_SHOWN ? `And ${(found.length - WORDS_SHOWN).toLocaleString()} more.` : "";
  byId("more-words").textContent = found.length ? more : "No word starts so.";
}
