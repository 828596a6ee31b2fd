description: The largest convolutions of `gap`, with four times the steps; about 4 minutes on 2 cores
defaults:
  - override /task: mqar_ladder
model:
  d_model: 128
train:
  steps: 8000
grid:
  models:  # at the rates that tuning picks in `gap`
    - {model: base_conv, train.lr: 1e-2}
    - {model: hyena, train.lr: 3e-3}
