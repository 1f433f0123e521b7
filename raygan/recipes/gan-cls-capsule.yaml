description: gan-cls with a capsule discriminator
extends: gan-cls

discriminator: {kind: capsule, norm: none}

at_tiny_size:
  discriminator: {width: 8}
  synthesis: {images: 160000, learning_rate: 1.5e-3}
