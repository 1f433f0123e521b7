title: DM-ManiGAN, with and without ACM and DCM
rows:
  memory: {recipe: dm-manigan, settings: {model.acm: false, model.corrector: none}}
  +ACM: {recipe: dm-manigan, settings: {model.corrector: none}}
  +DCM: {recipe: dm-manigan, settings: {model.acm: false}}
  +both: {recipe: dm-manigan}
