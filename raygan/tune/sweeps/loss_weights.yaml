# λ1, λ2 and λ3 of the generator's loss, as multiples of the recipe's own.
recipe: dm-manigan
trials: 16
search:
  loss.kl: {range: [0.1, 10], log: true, relative: true}
  loss.damsm: {range: [0.1, 10], log: true, relative: true}
  loss.perceptual: {range: [0.1, 10], log: true, relative: true}
