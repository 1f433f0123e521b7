description: controlgan with ACM on every stage and DCM; generates and edits (Li and others, 2020)
extends: controlgan

model:
  generator: {norm: instance}
  acm: true
  acm_on_every_stage: true
  corrector: dcm
  finds_subject: true
loss: {pixel: 20, swapped_pull: 0.25}
synthesis: {photo_dropout: 0.5, swapped_captions: 0.375}
correction: {swapped_captions: 0.75}

at_paper_size:
  model: {corrector_width: 96}
  synthesis: {batch_size: 32}
  correction: {epochs: 100}

at_tiny_size:
  model: {corrector_reader: words}
  synthesis: {images: 24000}
  correction: {images: 3200, learning_rate: 3.0e-4}

under_paper_protocol:
  loss: {pixel: 0, copy_penalty: 1}
  synthesis: {photo_dropout: 0, swapped_captions: 0}
  correction: {swapped_captions: 0}
  model: {corrector_reader: words-and-channels, finds_subject: false}
