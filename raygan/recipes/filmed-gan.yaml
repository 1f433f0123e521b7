description: sisgan with feature-wise modulation, skip connections and total variation (Günel and others, 2018)
extends: sisgan

model:
  generator: {modulation: true, skip_connections: true}
loss: {total_variation: 0.01}
