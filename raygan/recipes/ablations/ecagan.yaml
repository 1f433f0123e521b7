title: ECAGAN, with and without content-aware upsampling and channel attention
rows:  # All four have ECAGAN's perceptual loss and length, so that they differ in the named parts alone.
  DM-GAN: {recipe: ecagan, settings: {model.generator.upsampling: nearest, model.generator.channel_attention: false}}
  +upsampling: {recipe: ecagan, settings: {model.generator.channel_attention: false}}
  +channel attention: {recipe: ecagan, settings: {model.generator.upsampling: nearest}}
  +both: {recipe: ecagan}
