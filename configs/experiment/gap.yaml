description: Recall against parameters for all five families; about an hour on 2 cores
task:
  vocab_size: 32
  seq_len: 16
  num_pairs: 4
train:
  steps: 6000
grid:
  model: [attention, base_conv, hyena, mamba2, hybrid, memory]
  model.d_model: [8, 16, 32, 64, 128]
  train.lr: [3e-3, 1e-2, 3e-2]
  seed: [0, 1, 2]
