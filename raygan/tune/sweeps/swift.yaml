# How swift's generator weighs looking real against being like its photo.
recipe: swift
trials: 16
search:
  loss.pyramid: {range: [0.25, 4], log: true, relative: true}
  loss.feature_matching: {range: [0.25, 4], log: true, relative: true}
  loss.colour: {range: [0.25, 4], log: true, relative: true}
