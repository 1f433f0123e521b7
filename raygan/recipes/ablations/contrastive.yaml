title: MA-GAN and StackGAN++, with and without contrastive learning
rows:
  MA-GAN: {recipe: ma-gan}
  MA-GAN +contrastive: {recipe: ma-gan-cl}
  StackGAN++: {recipe: stackgan-pp}
  StackGAN++ +contrastive: {recipe: stackgan-pp-cl}
