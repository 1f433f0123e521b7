# The ECAGAN paper's grid. Our reading is that it is over the perceptual weight.
recipe: ecagan
method: grid
search:
  loss.perceptual: {values: [0, 0.1, 1, 5, 10]}
