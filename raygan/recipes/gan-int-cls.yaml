description: gan-cls whose generator also trains on the mean of two captions (Reed and others, 2016)
extends: gan-cls

loss: {blended_captions: 1}

at_tiny_size:
  synthesis: {images: 144000, discriminator_learning_rate: 2.0e-3}
