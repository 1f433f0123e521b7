// Marking the region of the photo that may change, with a mouse, a finger or the keyboard.

import { byId } from "./dom.js";
import { paint } from "./mask.js";

const COLOUR = "#ff2d9b";
const KEY_STEP = 0.025;
const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const canvas = byId("region");
let strokes = [];
let position = { x: 0.5, y: 0.5 };
let isDown = false;

export const markedStrokes = () => structuredClone(strokes);

export function resetBrush(given) {
  setMarking(false);
  setStrokes(structuredClone(given));
}

byId("preview").onload = ({ target }) => {
  Object.assign(canvas, { width: target.naturalWidth, height: target.naturalHeight });
  render();
};
byId("mark").onclick = () => setMarking(byId("mark").ariaPressed !== "true");
byId("undo").onclick = () => setStrokes(strokes.slice(0, -1));
byId("clear").onclick = () => setStrokes([]);
byId("brush-size").oninput = render;

canvas.onpointerdown = (event) => {
  if (!event.isPrimary || event.button !== 0) return;
  canvas.setPointerCapture(event.pointerId);
  lift();
  moveTo(pointOf(event));
  lower();
};
canvas.onpointermove = (event) => {
  if (event.isPrimary) moveTo(pointOf(event));
};
canvas.onpointerup = canvas.onpointercancel = lift;
canvas.onkeydown = (event) => {
  if (event.key in DIRECTIONS) moveTo(stepped(...DIRECTIONS[event.key]));
  else if (event.key === " ") (isDown ? lift : lower)();
  else return;
  event.preventDefault();
};
canvas.onblur = lift;

function setMarking(isMarking) {
  byId("mark").ariaPressed = isMarking;
  byId("photo").classList.toggle("marking", isMarking);
  byId("brush-options").hidden = !isMarking;
  canvas.tabIndex = isMarking ? 0 : -1;
  if (isMarking) canvas.focus();
}

function setStrokes(given) {
  strokes = given;
  lift();
}

function pointOf({ offsetX, offsetY }) {
  return { x: offsetX / canvas.clientWidth, y: offsetY / canvas.clientHeight };
}

function stepped(right, down) {
  const within = (value) => Math.min(1, Math.max(0, value));
  return { x: within(position.x + right * KEY_STEP), y: within(position.y + down * KEY_STEP) };
}

function moveTo(point) {
  position = point;
  if (isDown) strokes.at(-1).points.push(point);
  render();
}

function lower() {
  isDown = true;
  strokes.push({ width: byId("brush-size").valueAsNumber, points: [position] });
  render();
}

function lift() {
  isDown = false;
  render();
}

function render() {
  const context = canvas.getContext("2d");
  context.reset();
  context.strokeStyle = COLOUR;
  paint(context, strokes);
  const width = byId("brush-size").valueAsNumber * Math.max(1, canvas.height / canvas.width);
  const outline = byId("brush-outline");
  Object.assign(outline.style, { left: `${100 * position.x}%`, top: `${100 * position.y}%`, width: `${100 * width}%` });
  outline.classList.toggle("down", isDown);
  byId("undo").disabled = byId("clear").disabled = !strokes.length;
}
