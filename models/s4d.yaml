description: Time-invariant diagonal state space
name: s4d
family: state_space
mixers:
  s4d:
    _target_: zoology_bench.mixers.S4D
    init_std: ${model.init_std}
sequence: [s4d]
