description: Loss on recall hits in Python's documentation; about 10 minutes on 2 cores
defaults:
  - override /task: text
task:
  path: /usr/share/doc/python3.11/html/_sources  # Debian's python3.11-doc
  vocab_size: 2048
  seq_len: 128
model:
  d_model: 64
  channel: [mlp]
train:
  steps: 4000
  batch_size: 8
  valid_every: 400
  valid_examples: 300
grid:
  model: [attention, base_conv, hybrid]
  train.lr: [3e-3, 1e-2]
