// One picture, enlarged. For an edit, a slider divides it into before and after.

import { byId } from "./dom.js";

const viewer = byId("viewer");
const divider = byId("viewer-divider");

divider.oninput = () => viewer.style.setProperty("--divider", `${divider.value}%`);

export function view(image, beforeUrl) {
  viewer.style.setProperty("--aspect", image.naturalWidth / image.naturalHeight);
  byId("viewer-caption").textContent = image.alt;
  Object.assign(byId("viewer-picture"), { src: image.src, alt: image.alt });
  byId("viewer-before").hidden = byId("viewer-compare").hidden = !beforeUrl;
  if (beforeUrl) byId("viewer-before").src = beforeUrl;
  divider.value = 50;
  divider.oninput();
  viewer.showModal();
}
