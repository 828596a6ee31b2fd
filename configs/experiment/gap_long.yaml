description: The convolutions that `gap` leaves still improving, with four times the steps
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
  model: [base_conv, hyena]
  model.d_model: [32, 64]
