description: Are global bigrams learned before in-context ones? About 5 minutes on 2 cores
defaults:
  - override /task: induction
task:
  seq_len: 64
train:
  steps: 1500
  batch_size: 32
  valid_every: 25
  valid_examples: 128
  test_examples: 1000
  stop_at: null
grid:
  train.lr: [3e-3, 1e-2]
  seed: [0, 1, 2]
  # Learned positions are the paper's. With rotary ones, the first layer starts out looking back.
  model.positions: [learned, rotary]
