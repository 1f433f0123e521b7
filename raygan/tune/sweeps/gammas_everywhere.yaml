# DAMSM's smoothing in pretraining and in the GAN alike, so each trial trains its own encoders.
recipe: dm-manigan
trials: 16
search:
  loss.gamma1: {range: [1, 16], log: true, also_sets: [matching.gamma1]}
  loss.gamma2: {range: [1, 20], log: true, also_sets: [matching.gamma2]}
  loss.gamma3: {range: [2, 40], log: true, also_sets: [matching.gamma3]}
