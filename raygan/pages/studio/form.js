// The form as a whole: which task it is for, and reading and restoring the request that it describes.

import { markedStrokes } from "./brush.js";
import { readFor, setCaption } from "./caption.js";
import { byId } from "./dom.js";
import { foldGuideIfInTheWay, showGuide } from "./guide.js";
import { choosePhoto, chosenPhoto, removePhoto } from "./photo.js";

const form = byId("request");
const fields = form.elements;
const SEED_FIELDS = { generations: fields.drawSeed, edits: fields.editSeed };
let guides;

byId("tasks").onchange = () => setTask(fields.task.value);
fields.strength.oninput = () => (byId("strength-value").textContent = fields.strength.value);

export function setUpForm(tasks, newGuides, onRequest) {
  guides = newGuides;
  byId("tasks").hidden = tasks.length < 2;
  setTask(tasks.includes(fields.task.value) ? fields.task.value : tasks[0]);
  form.onsubmit = (event) => {
    event.preventDefault();
    if (fields.task.value === "edits" && !chosenPhoto()) return removePhoto("Choose a photo first.");
    foldGuideIfInTheWay();
    onRequest(currentRequest());
  };
}

export function editPhoto(photo) {
  setTask("edits");
  choosePhoto(photo);
  reveal();
}

export function restore(request, seed = request.seed) {
  setTask(request.task);
  setCaption(request.prompt);
  SEED_FIELDS[request.task].value = seed ?? "";
  if (request.photo) {
    choosePhoto(request.photo, request.strokes);
    fields.format.value = request.format;
    fields.strength.value = request.strength;
    fields.strength.oninput();
  } else fields.count.value = request.count;
  reveal();
}

export function reveal() {
  // On a touch screen, the focus would bring up a keyboard over the form.
  if (matchMedia("(pointer: fine)").matches) fields.caption.focus({ preventScroll: true });
  form.scrollTop = 0;
  if (form.getBoundingClientRect().top < 0) form.scrollIntoView();
}

function setTask(task) {
  fields.task.value = task;
  for (const part of form.querySelectorAll("[data-task]")) part.hidden = part.dataset.task !== task;
  // A hidden field that is invalid would block the form, unless it is disabled.
  for (const [own, field] of Object.entries(SEED_FIELDS)) field.disabled = own !== task;
  byId("submit").textContent = task === "edits" ? "Edit the photo" : "Draw";
  showGuide(guides[task]);
  readFor(task);
}

function currentRequest() {
  const task = fields.task.value;
  const seed = SEED_FIELDS[task].value === "" ? null : SEED_FIELDS[task].valueAsNumber;
  const common = { task, prompt: fields.caption.value, seed };
  if (task === "generations") return { ...common, count: Number(fields.count.value) };
  const { strength, format } = fields;
  return { ...common, photo: chosenPhoto(), strokes: markedStrokes(), strength: strength.value, format: format.value };
}
