description: stackgan-pp with contrastive pretraining, a contrastive GAN loss and feature interpolation
extends: stackgan-pp

matching: {contrastive: 1}
loss: {contrastive: 0.2, feature_interpolation: true}

at_tiny_size:  # Every photo is drawn twice.
  synthesis: {images: 56000}
