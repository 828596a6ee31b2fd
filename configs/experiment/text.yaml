description: Loss on recall hits in Python's documentation; about 10 minutes on 2 cores
defaults:
  - override /task: text
task:
  path: /usr/share/doc/python3.11/html/_sources  # Debian's python3.11-doc
  vocab_size: 512
  seq_len: 256
  rare: 512  # the power of two at which the share of hits is nearest the paper's 6.4%
model:
  param_budget: 66000
  canon: true  # without it, attention is too slow to learn to copy
train:
  stop_at: 0.998
  steps: 7000
  batch_size: 4
  weight_decay: 0.01
  valid_every: 500
  valid_examples: 150
grid:
  models:
    - {model: attention, model.mixers.attention.recency: 16}
    - {model: [hybrid, base_conv]}
  train.lr: [2.5e-3, 5e-3, 1e-2]
