description: Three jointly trained stages that see the sentence only (Zhang and others, 2018)
extends: attngan

model:
  encoders: {sentence_scale: 0.5}
  generator: {reader: sentence}
matching: {damsm: 0, ranking: 1}
loss: {damsm: 0}

at_paper_size:
  model:
    generator: {condition: 128}
  loss: {kl: 2}

at_tiny_size:
  model:
    generator: {stages: 2}
  matching: {images: 90000, learning_rate: 4.0e-3, margin: 0.35}
  synthesis: {images: 112000, batch_size: 16, learning_rate: 3.0e-3, discriminator_learning_rate: 1.0e-3, average_half_life_images: 6000}
