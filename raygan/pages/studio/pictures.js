// Asking the server for a request's pictures, and naming their files.

import { readCaption, summary } from "./caption.js";
import { maskFor } from "./mask.js";
import { blobOf, postForm, postJson } from "./server.js";

const LOSSY_QUALITY = 90;
const NAME_CHARACTERS = 48;
const RANDOM_SEEDS = 1_000_000; // Short enough to read under a picture.

/** The pictures as files with their seeds, a note on the caption, and for an edit what it started from. */
export async function fetchPictures(request, signal) {
  const reading = await readCaption(request.task, request.prompt, signal);
  if (reading.problem) throw new Error(reading.problem);
  const seeded = { ...request, seed: request.seed ?? Math.floor(Math.random() * RANDOM_SEEDS) };
  const { reply, before } = await (request.photo ? edit : draw)(seeded, signal);
  const pictures = reply.data.map(async ({ b64_json: encoded, seed }) => {
    const blob = blobOf(encoded, reply.output_format);
    const name = `${stem(request, seed)}-${await checksum(blob)}.${reply.output_format.replace("jpeg", "jpg")}`;
    return { seed, file: new File([blob], name, { type: blob.type }) };
  });
  return { pictures: await Promise.all(pictures), note: summary(reading), before };
}

async function draw({ prompt, seed, count }, signal) {
  return { reply: await postJson("images/generations", { prompt, seed, n: count }, signal) };
}

async function edit({ prompt, seed, strength, format, photo, strokes }, signal) {
  const { content, url, format: ownFormat } = await photo.open(signal);
  const mask = strokes.length ? await maskFor(url, strokes) : null;
  const output = { output_format: format || ownFormat, output_compression: LOSSY_QUALITY };
  const fields = { prompt, seed, strength, image: content, mask, resize_mask: true, ...output };
  return { reply: await postForm("images/edits", fields, signal), before: { url, mask } };
}

function stem({ prompt, photo, strength }, seed) {
  const words = (prompt.toLowerCase().match(/[\p{L}\p{M}\p{N}]+/gu) ?? []).join("-");
  const start = [...words].slice(0, NAME_CHARACTERS).join("").replace(/-$/, "");
  return `${start}-seed${seed}${photo ? `-strength${strength}` : ""}`;
}

/** FNV-1a, so that different pictures get different names. A page on plain HTTP has no `crypto.subtle`. */
async function checksum(blob) {
  const bytes = new Uint8Array(await blob.arrayBuffer());
  const hash = bytes.reduce((sum, byte) => Math.imul(sum ^ byte, 0x01000193), 0x811c9dc5);
  return (hash >>> 0).toString(16).padStart(8, "0");
}
