description: dm-gan with its published settings for COCO
extends: dm-gan

data: {words: 12, validation_share: 0.02}

at_paper_size:
  model:
    generator: {residual_blocks: 3}
  loss: {damsm: 50}
  synthesis: {epochs: 200, batch_size: 16, average_half_life_images: 11085}
