# A versioned protocol: any change but one more model makes a leaderboard_v2.
description: Every model on one budget; model=NAME puts yours among the shipped results
model:
  canon: true  # finding the previous token is luck at this budget; holding the pairs is the test
train:
  curriculum: none
  steps: 2000
  batch_size: 24
  stop_at: 0.995
  valid_every: 200
  valid_examples: 600
  test_examples: 3000
grid:
  task: [leaderboard_v1]
  train.lr: [3e-3, 1e-2, 3e-2]
  model.d_model: [16, 32]
  seed: [0, 1, 2]  # the report chooses the rate on seed 0 alone
  models:
    - model: [
        base_conv, based, based_hybrid, deltanet, energy_transformer, gated_deltanet, gla, h3,
        hopfield_pooling, hybrid, hyena, kda, mamba, mamba2, mamba3, mamba_attention, retnet,
        rwkv4, rwkv7, s4d, selective_learned, selective_programmatic, selective_random,
        ttt_linear, ttt_mlp,
      ]
    # In this protocol, a first layer of rotary attention starts out favouring recent tokens.
    - {model: [attention, memory, memory_plus, moe], model.mixers.attention.recency: 16}
    - {model: [hopfield, sparse_hopfield], model.mixers.hopfield.recency: 16}
    - {model: nsa, model.mixers.nsa.recency: 16}
    - {model: scatterbrain, model.mixers.scatterbrain.recency: 16}
    - {model: sliding_window, model.mixers.sliding_window.recency: 16}
