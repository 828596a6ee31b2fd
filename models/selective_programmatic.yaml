description: A short gated convolution, then attention where a token repeats
defaults: [base_conv, _self_]
name: selective_programmatic
family: hybrid
mixers:
  selective_programmatic:
    _target_: zoology_bench.mixers.ProgrammaticSelective
    positions: ${model.positions}
    init_std: ${model.init_std}
sequence: [base_conv, selective_programmatic]
