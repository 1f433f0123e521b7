description: Draws the caption inside a box that you give, at 128 px (Reed and others, 2016)
extends: gan-cls

model:
  generator: {kind: boxed}
discriminator: {kind: boxed}

at_paper_size:
  model:
    generator: {first_size: 128, condition: 512, width: 32}
  synthesis: {batch_size: 16, average_half_life_images: 11085}

at_tiny_size:
  synthesis: {images: 96000, discriminator_learning_rate: 3.0e-3}
