description: Mamba-2 with a trapezoid rule and token-dependent rotations
name: mamba3
family: state_space
mixers:
  mamba3:
    _target_: zoology_bench.mixers.Mamba3
    init_std: ${model.init_std}
sequence: [mamba3]
