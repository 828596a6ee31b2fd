description: Linear attention with a fixed decay per head
name: retnet
family: linear_attention
mixers:
  retnet:
    _target_: zoology_bench.mixers.RetNet
    positions: ${model.positions}
    init_std: ${model.init_std}
sequence: [retnet]
positions: rotary
