description: attngan with word-to-channel attention, a perceptual loss and a word-level term (Li and others, 2019)
extends: attngan

model:
  generator: {reader: words-and-channels}
loss: {perceptual: 1, word_level: 1}
