title: The text-edit editor against its two baselines
rows:
  SISGAN: {recipe: sisgan}
  FiLMedGAN: {recipe: filmed-gan}
  text-edit: {recipe: text-edit}
