description: attngan with self-attention in the first stage
extends: attngan

model:
  generator: {self_attention: true}
