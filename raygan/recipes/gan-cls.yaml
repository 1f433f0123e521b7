description: A 64 px DCGAN with a matching-aware discriminator (Reed and others, 2016)
extends: dm-gan

model:
  encoders: {sentence_scale: 0.5}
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
    generator: {first_size: 32, width: 32}
  discriminator: {sentence_width: 32}
  matching: {images: 90000, learning_rate: 4.0e-3, margin: 0.35}
  synthesis: &tiny
    images: 176000
    batch_size: 16
    learning_rate: 3.0e-3
    discriminator_learning_rate: 1.0e-3
    average_half_life_images: 6000
  correction: *tiny
