description: Recall against parameters for five families; about 35 minutes on 2 cores
task:
  vocab_size: 32
  seq_len: 16
  num_pairs: 4
train:
  steps: 4000
  stop_at: 0.995
  valid_every: 200
grid:
  train.lr: [3e-3, 1e-2, 3e-2]
  seed: [0, 1, 2]
  model.d_model: [8, 16, 32, 64]
  models:
    - {model: [attention, hybrid, mamba2, memory]}
    - {model: [base_conv, hyena], model.d_model: [16, 32, 64, 128]}
    # Where the best rate was at the edge and some seed was unsolved.
    - {model: base_conv, model.d_model: 64, train.lr: 1e-3}
    - {model: memory, model.d_model: 16, train.lr: 1e-3}
