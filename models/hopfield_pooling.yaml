description: One learned query over all tokens so far; for task=bags, as it cannot look up a key
name: hopfield_pooling
family: attention
mixers:
  pooling:
    _target_: zoology_bench.mixers.Pooling
    kind: hopfield  # or mean, max
    init_std: ${model.init_std}
sequence: [pooling]
n_layers: 1
