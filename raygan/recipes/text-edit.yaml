description: sisgan with a ranking loss on its edits, L1 reconstruction and a realism head
extends: sisgan

discriminator: {realism_head: true}
loss: {ranking: 1, reconstruction: 10}

at_paper_size:
  synthesis: {epochs: 400}

at_tiny_size:  # Every photo is drawn twice.
  synthesis: {images: 36000}
