# How swift's generator weighs frozen features, following the caption, and leaving the rest alone.
recipe: swift
trials: 16
search:
  loss.pyramid: {range: [0.25, 4], log: true, relative: true}
  loss.damsm: {range: [0.25, 4], log: true, relative: true}
  loss.stillness: {range: [0.25, 4], log: true, relative: true}
