description: A linear map, trained on the sequence as it is read
name: ttt_linear
family: linear_attention
mixers:
  ttt_linear:
    _target_: zoology_bench.mixers.TTT
    learner: linear
    positions: ${model.positions}
    init_std: ${model.init_std}
sequence: [ttt_linear]
positions: rotary
