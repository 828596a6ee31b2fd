description: The smallest models of `gap` with four times the steps; about 15 minutes on 2 cores
task:
  vocab_size: 32
  seq_len: 16
  num_pairs: 4
train:
  lr: 1e-2
  steps: 16000
  stop_at: 0.995
  valid_every: 400
grid:
  seed: [0, 1, 2]
  models:
    - {model: attention, model.d_model: [8, 16]}
    - {model: base_conv, model.d_model: [16, 32, 64]}
    - {model: hyena, model.d_model: [16, 32, 64]}
