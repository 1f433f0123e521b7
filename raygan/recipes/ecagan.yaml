description: dm-gan with content-aware upsampling, channel attention and a perceptual loss
extends: dm-gan

model:
  generator: {upsampling: content-aware, channel_attention: true}
loss: {perceptual: 1}

at_paper_size:
  synthesis: {epochs: 900}
