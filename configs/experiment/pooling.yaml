description: Hopfield, mean and max pooling as the witness rate falls
defaults:
  - override /model: hopfield_pooling
  - override /task: bags
model:
  d_model: 16
train:
  stop_at: 0.998
  steps: 1500
  batch_size: 32
  valid_every: 100
  valid_examples: 250
  test_examples: 1000
grid:
  train.lr: [1e-2, 3e-2]
  seed: [0, 1, 2]
  task.seq_len: [32, 128]
  model.mixers.pooling.kind: [hopfield, mean, max]
