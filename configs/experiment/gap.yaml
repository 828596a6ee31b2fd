description: Capacity against parameters for five families; about 30 minutes on 2 cores
defaults:
  - override /task: mqar_ladder
train:
  lr: tune
  tune_rates: [3e-3, 1e-2, 3e-2]
grid:
  seed: [0, 1, 2]
  model.d_model: [8, 32, 128]
  models:
    - {model: [attention, hybrid, base_conv], model.d_model: [8, 16, 32, 128]}
    - {model: [hyena, mamba2, memory, selective_programmatic, selective_learned, selective_random]}
