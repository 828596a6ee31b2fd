description: A short gated convolution, then attention where a learned gate asks for it
defaults: [base_conv, _self_]
name: selective_learned
family: hybrid
mixers:
  selective_learned:
    _target_: zoology_bench.mixers.LearnedSelective
    positions: ${model.positions}
    init_std: ${model.init_std}
sequence: [base_conv, selective_learned]
