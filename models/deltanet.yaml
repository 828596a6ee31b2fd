description: Linear attention that overwrites by the delta rule
name: deltanet
family: linear_attention
mixers:
  deltanet:
    _target_: zoology_bench.mixers.DeltaNet
    init_std: ${model.init_std}
sequence: [deltanet]
