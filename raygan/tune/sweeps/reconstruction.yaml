# How hard the editor is held to redrawing a photo under its own caption.
recipe: text-edit
method: grid
search:
  loss.reconstruction: {values: [0.3, 1, 3, 10, 30]}
