# The contrastive term of the GAN. Pretraining keeps its own weight and temperature.
recipe: ma-gan-cl
trials: 12
search:
  loss.contrastive: {range: [0.02, 2], log: true}
  loss.temperature: {range: [0.05, 1], log: true}
