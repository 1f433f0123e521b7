# The three weights and the GAN's three gammas together. A DAMSM weight of 0 shows what that loss is worth.
recipe: dm-manigan
trials: 32
search:
  loss.kl: {range: [0.1, 10], log: true, relative: true}
  loss.damsm: {values: [0, 0.5, 1, 2, 4], relative: true}
  loss.perceptual: {range: [0.1, 10], log: true, relative: true}
  loss.gamma1: {range: [1, 16], log: true}
  loss.gamma2: {range: [1, 20], log: true}
  loss.gamma3: {range: [2, 40], log: true}
