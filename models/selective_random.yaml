description: A short gated convolution, then attention at random positions
defaults: [base_conv, _self_]
name: selective_random
family: hybrid
mixers:
  selective_random:
    _target_: zoology_bench.mixers.RandomSelective
    positions: ${model.positions}
    init_std: ${model.init_std}
sequence: [base_conv, selective_random]
