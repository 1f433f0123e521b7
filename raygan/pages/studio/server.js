// Calls to the server. Each failure is an Error whose message tells the user what happened.

let headers = {};

export class KeyError extends Error {}

export function useKey(key) {
  // A header holds bytes, and fetch refuses other characters, such as a curly quote.
  const bytes = String.fromCharCode(...new TextEncoder().encode(key.trim()));
  headers = bytes ? { Authorization: `Bearer ${bytes}` } : {};
}

export const get = (path, signal) => call(path, { headers, signal });

export function postJson(path, fields, signal) {
  const body = JSON.stringify(fields);
  return call(path, { method: "POST", headers: { ...headers, "Content-Type": "application/json" }, body, signal });
}

export function postForm(path, fields, signal) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) if (value !== null) body.append(name, value);
  return call(path, { method: "POST", headers, body, signal });
}

export const blobOf = (base64, format) => new Blob([Uint8Array.fromBase64(base64)], { type: `image/${format}` });

async function call(path, options) {
  const failed = (message) => () => {
    options.signal?.throwIfAborted();
    throw new Error(message);
  };
  const response = await fetch(`v1/${path}`, options).catch(failed("The server cannot be reached."));
  if (response.ok) return response.json().catch(failed("The connection was cut before the whole reply came."));
  if (response.status === 401) {
    document.dispatchEvent(new Event("keyrefused"));
    throw new KeyError(headers.Authorization ? "That key is wrong." : "This server needs a key.");
  }
  const reply = await response.json().catch(() => null); // A proxy's errors need not be JSON.
  throw new Error(reply?.error?.message ?? `The server answered with status ${response.status}.`);
}
