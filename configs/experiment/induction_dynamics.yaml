description: Are global bigrams learned before in-context ones? About 5 minutes on 2 cores
defaults:
  - override /task: induction
model:
  positions: learned  # as in the paper; with rotary ones, the first layer starts out looking back
task:
  vocab_size: 32
  seq_len: 128
train:
  steps: 3000
  batch_size: 16
  valid_every: 50
  valid_examples: 64
  test_examples: 1000
  stop_at: null
grid:
  train.lr: [3e-3, 1e-2]
  seed: [0, 1, 2]
