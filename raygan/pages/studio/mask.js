// Turning brush strokes into pixels. A stroke's points are fractions of the photo's width and height, and its
// width is a fraction of the photo's longer side.

export function paint(context, strokes) {
  const { width, height } = context.canvas;
  context.lineCap = context.lineJoin = "round";
  for (const stroke of strokes) {
    context.lineWidth = stroke.width * Math.max(width, height);
    context.beginPath();
    // A line of no length is not drawn, and a tap must leave a dot.
    context.moveTo(stroke.points[0].x * width - 0.1, stroke.points[0].y * height);
    for (const { x, y } of stroke.points) context.lineTo(x * width, y * height);
    context.stroke();
  }
}

/** A PNG of the size of the picture at `url`. As the API defines it, what is transparent may change. */
export async function maskFor(url, strokes) {
  const picture = Object.assign(new Image(), { src: url });
  await picture.decode();
  const context = new OffscreenCanvas(picture.naturalWidth, picture.naturalHeight).getContext("2d");
  context.fillRect(0, 0, picture.naturalWidth, picture.naturalHeight);
  context.globalCompositeOperation = "destination-out";
  paint(context, strokes);
  return context.canvas.convertToBlob();
}
