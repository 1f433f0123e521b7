// Starts the page, and connects the form to the history.

import { connect } from "./connection.js";
import { byId } from "./dom.js";
import { editPhoto, restore, reveal, setUpForm } from "./form.js";
import { addEntry } from "./history.js";
import { onPhotoFile, Photo } from "./photo.js";

const ABILITIES = { generations: "generates", edits: "edits" };

connect(({ models, limits, guides }) => {
  const tasks = Object.keys(ABILITIES).filter((task) => models.some((model) => model[ABILITIES[task]]));
  const edit = tasks.includes("edits") ? (file) => editPhoto(new Photo(file, limits.upload_bytes)) : null;
  byId("about").textContent = models.map((model) => `${model.id} · ${model.recipe} · ${model.size} px`).join(" + ");
  setUpForm(tasks, guides, (request) => addEntry(request, { restore, edit }));
  // Even a server that cannot edit takes the drop, or the browser would leave the page to show the file.
  onPhotoFile((file) => edit?.(file));
  document.querySelector("main").hidden = false;
  reveal();
});
