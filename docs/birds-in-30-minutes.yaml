# Tiny swift-1 for half an hour on one CPU core, on tightly cropped CUB photos.
extends: swift-1

data: {resize_before_crop: 1}
model:
  generator: {noise: 16}
loss: {damsm: 0.1}
matching: {images: 64000}
synthesis: {images: 160000, batch_size: 16, average_half_life_images: 10000}
logging: {checkpoint_seconds: 120}
