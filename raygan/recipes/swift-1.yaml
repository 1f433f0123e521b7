description: swift's first design, without layouts

phases: [matching, synthesis, correction]
data: {resize_before_crop: 1.1875, validation_share: 0.1}
model:
  encoders: {embedding: 300, dropout: 0.5, features: 256, sentence_scale: 1, backbones: small, small_width: 48, image_size: 128}
  generator: {kind: modulated, noise: 64, width: 24, first_width: 512, first_size: 256, memory: 256}
  corrector: masked
  finds_subject: true
  corrector_width: 16
discriminator: {width: 32, norm: spectral, realism_head: true, shrink: 2, pyramid_width: 128, shift: 0.0625}
loss: {damsm: 0.075, gamma1: 4, gamma2: 5, gamma3: 10, pyramid: 0.075, stillness: 0.75}
matching:
  epochs: 60
  batch_size: 48
  learning_rate: 2.0e-3
  betas: [0.5, 0.999]
  decay: 0.02
  decay_floor: 0.1
  lstm_gradient_clip: 0.25
  damsm: 1
  gamma1: 4
  gamma2: 5
  gamma3: 10
synthesis: &adversarial
  epochs: 300
  batch_size: 16
  learning_rate: 5.0e-4
  discriminator_learning_rate: 1.0e-3
  betas: [0, 0.99]
  average_half_life_images: 20000
correction: {<<: *adversarial, epochs: 30, betas: [0.9, 0.99], swapped_captions: 0.875, average_half_life_images: 5000}
logging: {every_steps: 50, checkpoint_seconds: 600}
validation: {samples: 1024}

at_tiny_size:
  model:
    encoders: {embedding: 64, dropout: 0.2, features: 64, small_width: 16, image_size: 64}
    generator: {noise: 8, memory: 64, width: 16, first_width: 128, first_size: 64}
    corrector_width: 8
  discriminator: {pyramid_width: 64}
  matching: {images: 28800, batch_size: 32}
  synthesis: {images: 28000, batch_size: 8, learning_rate: 2.0e-3, discriminator_learning_rate: 2.0e-3, average_half_life_images: 5000}
  correction: {images: 24000, learning_rate: 4.0e-3}
  logging: {every_steps: 25, checkpoint_seconds: 30}
  validation: {samples: 128}

under_paper_protocol:
  model: {finds_subject: false}
  micro_batches: 1
  data: {validation_share: 0, words: 18, long_captions: sample}
