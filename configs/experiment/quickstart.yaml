description: How many pairs do attention and the gated convolutions hold? About 2 minutes on 2 cores
defaults:
  - override /task: mqar_ladder
train:
  lr: 5e-3  # one rate for all, between those that tuning picks in `gap`
grid:
  model.d_model: [16, 32, 64]
  models:
    - {model: attention}
    - {model: base_conv, model.d_model: [32, 64, 128]}
    - {model: hyena, model.d_model: [32, 64]}
