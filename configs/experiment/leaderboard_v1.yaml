# A versioned protocol: any change but one more model makes a leaderboard_v2.
description: Every model on one budget; model=NAME puts yours among the shipped results
model:
  canon: true  # finding the previous token is luck at this budget; holding the pairs is the test
train:
  steps: 2000
  batch_size: 24
  stop_at: 0.995
  valid_every: 200
  valid_examples: 600
  test_examples: 3000
repeat_best: [1, 2]
grid:
  task: [leaderboard_v1]
  train.lr: [3e-3, 1e-2, 3e-2]
  model.d_model: [16, 32]
  model: [
    attention, base_conv, based, based_hybrid, deltanet, energy_transformer, gated_deltanet, gla,
    h3, hopfield, hopfield_pooling, hybrid, hyena, kda, mamba, mamba2, mamba3, mamba_attention,
    memory, memory_plus, moe, nsa, retnet, rwkv4, rwkv7, s4d, scatterbrain, selective_learned,
    selective_programmatic, selective_random, sliding_window, sparse_hopfield, ttt_linear,
    ttt_mlp,
  ]
