# DAMSM's smoothing in the GAN's loss. Pretraining keeps the paper's, so all trials share one pair of encoders.
recipe: dm-manigan
trials: 16
search:
  loss.gamma1: {range: [1, 16], log: true}
  loss.gamma2: {range: [1, 20], log: true}
  loss.gamma3: {range: [2, 40], log: true}
