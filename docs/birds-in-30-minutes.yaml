# Tiny dm-manigan for half an hour on two CPU cores, with --workers 2, on tightly cropped CUB photos.
extends: dm-manigan

data: {resize_before_crop: 1}
model:
  generator: {noise: 32}
discriminator: {width: 24}
matching: {images: 96000}
synthesis:
  images: 280000
  learning_rate: 1.0e-3
  discriminator_learning_rate: 1.4e-3
  average_half_life_images: 10000
  photo_dropout: 0.75
  swapped_captions: 0.1875
correction: {images: 12800, learning_rate: 1.4e-3}
logging: {checkpoint_seconds: 120}
