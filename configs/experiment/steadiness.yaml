description: Does capacity depend on the seed? Every model on five seeds; about an hour on 2 cores
defaults:
  - override /task: mqar_ladder
model:
  d_model: 32
  canon: true  # some mixers have no way of their own to read the previous token
train:
  lr: 1e-2
grid:
  seed: [0, 1, 2, 3, 4]
  model: [
    attention, base_conv, based, based_hybrid, deltanet, energy_transformer, gated_deltanet, gla,
    h3, hopfield, hopfield_pooling, hybrid, hyena, kda, mamba, mamba2, mamba3, mamba_attention,
    memory, memory_plus, moe, nsa, retnet, rwkv4, rwkv7, s4d, scatterbrain, selective_learned,
    selective_programmatic, selective_random, sliding_window, sparse_hopfield, ttt_linear,
    ttt_mlp,
  ]
