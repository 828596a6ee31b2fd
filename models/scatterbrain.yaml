description: Exact attention in a window, random features beyond it
name: scatterbrain
family: attention
mixers:
  scatterbrain:
    _target_: zoology_bench.mixers.Scatterbrain
    window: 16
    positions: ${model.positions}
    init_std: ${model.init_std}
sequence: [scatterbrain]
positions: rotary
