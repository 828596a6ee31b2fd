# A short convolution joins the tokens of a key, and leaves MQAR unsolved at this width, so there is
# room to gain on both tasks. Each channel mixer takes about 8,200 multiply-adds a token.
description: Dense, expert and memory layers at matched compute; about 12 minutes on 2 cores
defaults:
  - override /model: base_conv
model:
  d_model: 32
  mixers:
    moe: {_target_: zoology_bench.mixers.MoE}
    memory_plus: {_target_: zoology_bench.mixers.MemoryPlus, n_heads: 2}
train:
  curriculum: none
  batch_size: 64
  stop_at: 0.998
  steps: 2000
  valid_every: 200
  weight_decay: 0.01
grid:
  train.lr: [3e-3, 1e-2]
  seed: [0, 1, 2]
  tasks:
    - task: facts  # more than a dense block can hold, and even the rarest is seen 40 times
      task.vocab_size: 256
      task.exponent: 0.7
      train.batch_size: 128
      model.n_layers: 1
      model.sequence: base_conv
    - {task: mqar, task.vocab_size: 32, task.seq_len: 16}
  layers:
    - {model.name: dense, model.channel: mlp}
    - {model.name: moe, model.family: memory, model.channel: moe}
    - model.name: memory_plus
      model.family: memory
      model.channel: memory_plus
      tables:  # a larger table has shorter keys, for the same cost of search
        - {model.mixers.memory_plus.slots: 1024, model.mixers.memory_plus.key_dim: 23}
        - {model.mixers.memory_plus.slots: 16384, model.mixers.memory_plus.key_dim: 9}
