description: Do more retrieval steps help or hurt?
defaults:
  - override /model: hopfield
model:  # a short convolution puts each key beside its value, so that only the retrieval is at stake
  name: conv+hopfield
  d_model: 16
  sequence: [conv, hopfield]
  positions: none
  mixers:
    conv: {_target_: zoology_bench.mixers.BaseConv, taps: 3}
task:
  vocab_size: 64
  seq_len: 32
  num_pairs: 8
train:
  curriculum: none
  stop_at: 0.998
  steps: 1000
  batch_size: 32
  valid_examples: 250
  test_examples: 1000
grid:
  train.lr: [1e-2, 3e-2]
  seed: [0, 1, 2]
  model.mixers.hopfield.steps: [1, 2, 4]
