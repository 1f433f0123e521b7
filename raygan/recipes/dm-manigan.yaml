description: dm-gan with ACM, a perceptual loss and DCM; one model that generates and edits
extends: dm-gan

model: {acm: true, dcm: true}
photos: {dropout: 0.333, swapped: 0.333, swapped_pull: 0.25}
loss: {perceptual: 1, pixel: 20}

under_paper_protocol:
  photos: {dropout: 0, swapped: 0}
  loss: {pixel: 0}
