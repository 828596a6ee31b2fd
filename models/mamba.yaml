description: Selective state space with a decay per channel and state
name: mamba
family: state_space
mixers:
  mamba:
    _target_: zoology_bench.mixers.Mamba
    init_std: ${model.init_std}
sequence: [mamba]
