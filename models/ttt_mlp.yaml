description: An MLP, trained on the sequence as it is read
name: ttt_mlp
family: linear_attention
mixers:
  ttt_mlp:
    _target_: zoology_bench.mixers.TTT
    learner: mlp
    positions: ${model.positions}
    init_std: ${model.init_std}
sequence: [ttt_mlp]
positions: rotary
