description: dm-gan with ACM, a perceptual loss and DCM; one model that generates and edits
extends: dm-gan

model: {acm: true, corrector: dcm, finds_subject: true}
loss: {perceptual: 1, pixel: 20, swapped_pull: 0.25}
synthesis: {photo_dropout: 0.5, swapped_captions: 0.375}
correction: {swapped_captions: 0.75}

at_tiny_size:
  model: {corrector_reader: words}  # Word-to-channel attention has weights for each pixel, which draw noise.
  synthesis: {images: 32000}

under_paper_protocol:
  loss: {pixel: 0}
  synthesis: {photo_dropout: 0, swapped_captions: 0}
  correction: {swapped_captions: 0}
  model: {corrector_reader: words-and-channels, finds_subject: false}
