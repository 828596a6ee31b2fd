description: How many pairs do attention and the gated convolutions hold? About 2 minutes on 2 cores
defaults:
  - override /task: mqar_ladder
train:
  lr: 1e-2
grid:
  model.d_model: [16, 32, 64]
  models:
    - {model: attention}
    - {model: base_conv, model.d_model: [16, 64, 128]}
    - {model: hyena, model.d_model: [16, 64]}
