description: DeltaNet with a decay per head
name: gated_deltanet
family: linear_attention
mixers:
  gated_deltanet:
    _target_: zoology_bench.mixers.GatedDeltaNet
    init_std: ${model.init_std}
sequence: [gated_deltanet]
