description: A 64 px DCGAN with a matching-aware discriminator (Reed and others, 2016)
extends: dm-gan

model:
  encoders: {sentence_scale: 0.35}
  generator: {kind: dcgan, stages: 1, first_size: 64, conditioning: projected, upsampling: transposed, activation: relu}
discriminator: {norm: batch, realism_head: false, joining_kernel: 1}
matching: {damsm: 0, ranking: 1}
loss: {damsm: 0, kl: 0}

at_paper_size:
  model:
    generator: {condition: 128, width: 128}
  discriminator: {width: 64, sentence_width: 128}
  synthesis: &published {epochs: 600, batch_size: 64, average_half_life_images: 44339}
  correction: *published

at_tiny_size:
  model:
    generator: {noise: 32, condition: 16}
  discriminator: {sentence_width: 32}
  matching: {margin: 0.7}
  synthesis: {images: 64000, batch_size: 16, learning_rate: 1.5e-3, discriminator_learning_rate: 7.0e-4, betas: [0.5, 0.999]}
