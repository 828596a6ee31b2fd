description: Selective state space with a scalar decay per head
name: mamba2
family: state_space
mixers:
  mamba2:
    _target_: zoology_bench.mixers.Mamba2
    init_std: ${model.init_std}
sequence: [mamba2]
