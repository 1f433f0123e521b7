description: ma-gan with contrastive pretraining, a contrastive GAN loss and feature interpolation
extends: ma-gan

matching: {contrastive: 1}
loss: {contrastive: 0.2, feature_interpolation: true}

at_tiny_size:  # Every photo is drawn twice.
  synthesis: {images: 16000}
