description: DeltaNet with a decay per key channel
name: kda
family: linear_attention
mixers:
  kda:
    _target_: zoology_bench.mixers.KDA
    init_std: ${model.init_std}
sequence: [kda]
