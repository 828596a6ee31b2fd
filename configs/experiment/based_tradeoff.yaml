# Figure 2 of arXiv 2402.18668, with the models that its repository has added since. Meant for GPUs.
description: Recall against state size, by the Based paper's protocol
model:
  positions: none
  channel: [identity]
  dropout: 0.1
  init_std: 0.02
  mixers:
    conv: {_target_: zoology_bench.mixers.BaseConv, taps: 3, init_std: 0.02}
train:
  curriculum: none
  examples: 180000
  batch_size: 256
  steps: 22528  # 32 epochs
  valid_every: 704
  valid_examples: 7000
  test_examples: 7000
  schedule: cosine
  warmup_steps: 0
  decay_all: true
  beta2: 0.999
  stop_at: 0.99
grid:
  task: [mqar_mixture]
  train.lr: [1e-3, 3.16e-3, 1e-2, 3.16e-2]
  model.d_model: [64, 128, 256]
  models:
    - {model: hyena}
    - {model: h3}
    - model: mamba
      model.channel: none
      model.dropout: 0
      model.mixers.mamba.init_std: null
      model.mixers.mamba.d_state: [8, 16, 24]
    - model: mamba2
      model.channel: none
      model.dropout: 0
      model.mixers.mamba2.init_std: null
      model.mixers.mamba2.d_state: [8, 16, 24]
    # The others follow a short convolution.
    - model: attention
      model.name: conv+attention
      model.sequence: [[conv, attention]]
      model.d_model: [64, 128]
      model.mixers.attention.dropout: 0.1
    - model: sliding_window
      model.name: conv+sliding_window
      model.sequence: [[conv, sliding_window]]
      model.d_model: 128
      model.mixers.sliding_window.window: [8, 16, 32, 64, 128, 256, 512, 1024]
    - model: based
      model.name: conv+based
      model.sequence: [[conv, based]]
      model.d_model: [48, 64, 128]
      model.mixers.based.feature_dim: [8, 16, 24]
    - {model: nsa, model.name: conv+nsa, model.sequence: [[conv, nsa]]}
    - {model: gla, model.name: conv+gla, model.sequence: [[conv, gla]]}
    - {model: deltanet, model.name: conv+deltanet, model.sequence: [[conv, deltanet]]}
    - {model: gated_deltanet, model.name: conv+gated_deltanet, model.sequence: [[conv, gated_deltanet]]}
    - {model: rwkv7, model.name: conv+rwkv7, model.sequence: [[conv, rwkv7]]}
    - {model: ttt_linear, model.name: conv+ttt_linear, model.sequence: [[conv, ttt_linear]]}
    - {model: ttt_mlp, model.name: conv+ttt_mlp, model.sequence: [[conv, ttt_mlp]]}
