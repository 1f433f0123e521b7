description: gan-cls whose generator also trains on the mean of two captions (Reed and others, 2016)
extends: gan-cls

loss: {blended_captions: 1}
