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
    generator: {noise: 16, width: 16}
    corrector_width: 8
    corrector_scale: 2
  loss: {kl: 0.2}
  synthesis: {images: 144000}
  correction: {images: 48000}
