description: Linear attention with a learned decay per key channel
name: gla
family: linear_attention
mixers:
  gla:
    _target_: zoology_bench.mixers.GLA
    init_std: ${model.init_std}
sequence: [gla]
