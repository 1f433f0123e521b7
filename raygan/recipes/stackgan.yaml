description: A 64 px GAN and then, with it frozen, a second one to 256 px (Zhang and others, 2017)
extends: gan-cls

model:
  generator: {kind: staged, conditioning: augmented, upsampling: nearest}
  corrector: stage-two
  corrector_scale: 4

at_paper_size:
  model:
    generator: {width: 64, residual_blocks: 4}
    corrector_width: 128
  loss: {kl: 2}
  synthesis: &halving {decay: 0.5, decay_every_epochs: 100}
  correction: *halving

at_tiny_size:
  model:
    generator: {first_size: 16}
    corrector_scale: 2
  loss: {kl: 0.05}
  synthesis: {images: 112000, discriminator_learning_rate: 2.0e-3}
  correction: {images: 96000, discriminator_learning_rate: 2.0e-3}
