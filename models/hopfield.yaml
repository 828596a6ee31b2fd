description: Attention with its similarity, separation, beta and steps as settings
name: hopfield
family: attention
mixers:
  hopfield:
    _target_: zoology_bench.mixers.Hopfield
    similarity: dot      # or cosine, euclidean, manhattan
    separation: softmax  # or identity, power, sparsemax, entmax, max
    beta: null           # null is attention's
    learn_beta: false
    steps: 1
    tied: false          # one map for queries and keys
    null_slot: false     # a place for the weight when nothing matches
    positions: ${model.positions}
    init_std: ${model.init_std}
sequence: [hopfield]
positions: rotary
