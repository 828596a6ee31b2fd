description: Attention against the gated convolutions; about 4 minutes on 2 cores
task:
  vocab_size: 32
  seq_len: 16
  num_pairs: 4
train:
  steps: 4000
  stop_at: 0.995
  valid_every: 200
grid:
  train.lr: [3e-3, 1e-2]
  model.d_model: [8, 16, 32, 64]
  models:
    - {model: attention}
    - {model: [base_conv, hyena], model.d_model: [16, 32, 64, 128]}
