// Finding out what the server offers, and asking for its key if it wants one.

import { byId } from "./dom.js";
import { get, KeyError, useKey } from "./server.js";

const PATIENCE_MILLISECONDS = 1000;
const form = byId("connection");
let attempt = new AbortController();

/** Calls `onConnected` with the server's models, limits and caption guides, again after each new key. */
export function connect(onConnected) {
  form.onsubmit = (event) => {
    event.preventDefault();
    tryToConnect(onConnected);
  };
  document.addEventListener("keyrefused", () => show("This server needs a key.", { asksKey: true }));
  tryToConnect(onConnected);
}

async function tryToConnect(onConnected) {
  attempt.abort();
  const { signal } = (attempt = new AbortController());
  const slow = setTimeout(() => show("Waiting for the server…"), PATIENCE_MILLISECONDS);
  useKey(byId("key").value);
  try {
    const { data: models, limits } = await get("models", signal);
    const [generations, edits] = await Promise.all([get("captions/generations", signal), get("captions/edits", signal)]);
    form.hidden = true;
    onConnected({ models, limits, guides: { generations, edits } });
  } catch (error) {
    const hasOddCharacter = error instanceof KeyError && /[^ -~]/.test(byId("key").value);
    const hint = hasOddCharacter ? " It has an unusual character, such as a curly quote." : "";
    if (!signal.aborted) show(error.message + hint);
  } finally {
    clearTimeout(slow);
  }
}

function show(message, { asksKey = false } = {}) {
  form.hidden = false;
  byId("connection-message").textContent = message;
  if (!asksKey) return;
  byId("key-field").hidden = false;
  byId("key").focus();
  byId("key").select();
}
