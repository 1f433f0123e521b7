description: gan-cls with a capsule discriminator
extends: gan-cls

discriminator: {kind: capsule, norm: none}

at_tiny_size:
  model:
    generator: {first_size: 32}
  discriminator: {width: 8}
