description: Edits a 64 px photo toward a caption with an encoder and a decoder (Dong and others, 2017)
extends: gan-cls

model:
  generator: {kind: editor, noise: 0, conditioning: augmented, upsampling: nearest}
  finds_subject: true
synthesis: {swapped_captions: 1}

at_paper_size:
  model:
    generator: {residual_blocks: 4}
  loss: {kl: 1}
  synthesis: {decay: 0.5, decay_every_epochs: 100}

at_tiny_size:
  model:
    generator: {noise: 0, first_size: 64, width: 8, residual_blocks: 2}
  loss: {kl: 0.05}
  synthesis: {images: 48000, average_half_life_images: 2000}

under_paper_protocol:
  model: {finds_subject: false}
