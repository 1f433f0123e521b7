# Tiny dm-manigan for half an hour on two CPU cores, on tightly cropped CUB photos.
extends: dm-manigan

data: {resize_before_crop: 1}
model:
  generator: {noise: 32}
matching: {images: 64000}
synthesis:
  images: 248000
  batch_size: 16
  learning_rate: 1.0e-3
  average_half_life_images: 10000
  photo_dropout: 0.75
  swapped_captions: 0.1875
correction: {images: 9600}
logging: {checkpoint_seconds: 120}
