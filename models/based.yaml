description: Linear attention with Taylor features
name: based
family: linear_attention
mixers:
  based:
    _target_: zoology_bench.mixers.Based
    init_std: ${model.init_std}
sequence: [based]
positions: learned  # alone, it has no other way to tell which token came before
