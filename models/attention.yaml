description: Softmax attention with rotary positions
name: attention
family: attention
mixers:
  attention:
    _target_: zoology_bench.mixers.Attention
    positions: ${model.positions}
    init_std: ${model.init_std}
sequence: [attention]
positions: rotary
