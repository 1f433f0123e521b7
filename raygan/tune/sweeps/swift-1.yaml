# How swift-1's generator weighs frozen features, following the caption, and leaving the rest alone.
recipe: swift  # loss.stillness selects swift-1. Sweeps from 0.1.0 are stored under this name.
trials: 16
search:
  loss.pyramid: {range: [0.25, 4], log: true, relative: true}
  loss.damsm: {range: [0.25, 4], log: true, relative: true}
  loss.stillness: {range: [0.25, 4], log: true, relative: true}
