description: Text to picture in three stages with word attention (Xu and others, 2018)
extends: dm-gan

model:
  generator: {reader: words}
discriminator: {norm: batch}

at_paper_size:
  model:
    generator: {width: 32, first_width: 512}
  discriminator: {width: 64}
  synthesis: {epochs: 600, batch_size: 20, average_half_life_images: 13856}
