description: raygan's own; good pictures soonest, and edits that recolour the parts named

phases: [matching, layout, synthesis, correction]
data: {resize_before_crop: 1, validation_share: 0.05, synonyms: true, reference_photos: 4000}
model:
  encoders: {embedding: 128, dropout: 0.1, features: 128, residual: true, sentence_scale: 1, backbones: small, small_width: 32, image_size: 128}
  generator: {kind: layout, noise: 128, first_size: 256, width: 64, prior_width: 64, first_width: 256, memory: 128}
  corrector: recolouring
  finds_subject: true
  corrector_width: 16  # This, editor_size and the correction phase below are for model.corrector=masked.
  editor_size: 128
discriminator: {kind: patch, width: 48, norm: spectral, pyramid_width: 96, shift: 0.0625}
loss: {gan: hinge, pyramid: 2.5, feature_matching: 100, colour: 200}
matching:
  images: 200000
  batch_size: 32
  learning_rate: 2.0e-3
  betas: [0.5, 0.999]
  cooldown: 0.3
  lstm_gradient_clip: 0.25
  damsm: 1
  gamma1: 4
  gamma2: 5
  gamma3: 10
layout:
  images: 2000000
  batch_size: 96
  learning_rate: 1.0e-3
  muon_learning_rate: 3.0e-3
  betas: [0.9, 0.99]
  warmup_steps: 50
  cooldown: 0.5
synthesis:
  images: 1500000
  batch_size: 16
  learning_rate: 1.0e-3
  muon_learning_rate: 1.5e-3
  discriminator_learning_rate: 1.5e-3
  betas: [0.5, 0.99]
  warmup_steps: 30
  cooldown: 0.4
  average_half_life_images: 20000
correction: {images: 200000, batch_size: 8, learning_rate: 2.0e-3, betas: [0.9, 0.99], cooldown: 0.3, swapped_captions: 0.875, average_half_life_images: 5000}
logging: {every_steps: 50, checkpoint_seconds: 600}
validation: {samples: 1024}

at_tiny_size:
  model:
    encoders: {small_width: 16, image_size: 64}
    generator: {width: 32, prior_width: 48, first_width: 128, memory: 64}
    corrector_width: 8
    editor_size: 64
  discriminator: {width: 32, pyramid_width: 64}
  matching: {images: 48000}
  layout: {images: 750000}
  synthesis: {images: 150000, average_half_life_images: 5000}
  correction: {images: 20000, learning_rate: 4.0e-3}
  logging: {every_steps: 25, checkpoint_seconds: 240}
  validation: {samples: 128}

with_recolouring:
  correction: {images: 120000, batch_size: 96, learning_rate: 2.0e-2, cooldown: 0.8}

under_paper_protocol:
  micro_batches: 1
  data: {validation_share: 0, words: 18, long_captions: sample}
