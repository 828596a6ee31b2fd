# Figure 2 of arXiv 2312.04927, as its repository runs it. Meant for GPUs.
description: The Zoology paper's Figure 2, at its full budget
task:
  vocab_size: 8192
  filler: zero
model:
  channel: [identity]
  dropout: 0.1
  init_std: 0.02
train:
  curriculum: none
  examples: 100000
  schedule: cosine
  warmup_steps: 0
  decay_all: true
  beta2: 0.999
  stop_at: 0.99
  valid_examples: 3000
grid:
  train.lr: [1e-4, 4.64e-4, 2.15e-3, 1e-2]
  model.d_model: [64, 128, 256, 512]
  lengths:  # 64 epochs, validated after each
    - {task.seq_len: 64, task.num_pairs: 4, train.batch_size: 512, train.valid_every: 196, train.steps: 12544}
    - {task.seq_len: 128, task.num_pairs: 8, train.batch_size: 512, train.valid_every: 196, train.steps: 12544}
    - {task.seq_len: 256, task.num_pairs: 16, train.batch_size: 256, train.valid_every: 391, train.steps: 25024}
    - {task.seq_len: 512, task.num_pairs: 64, train.batch_size: 128, train.valid_every: 782, train.steps: 50048}
  models:
    - {model: attention, model.positions: learned, model.mixers.attention.dropout: 0.1}
    - {model: [base_conv, hyena, rwkv4]}
    - {model: h3, model.mixers.h3.d_state: "${task.seq_len}"}
    - {model: mamba, model.channel: none, model.dropout: 0, model.mixers.mamba.init_std: null}
    - model: based_hybrid
      model.name: conv+based
      model.sequence: [[base_conv, based]]
      model.n_layers: 2
      model.positions: none
      model.mixers.based.feature_dim: 8
