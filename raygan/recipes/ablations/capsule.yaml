title: GAN-CLS, with a convolutional and a capsule discriminator
rows:
  convolutional: {recipe: gan-cls}
  capsule: {recipe: gan-cls-capsule}
