description: Native Sparse Attention over compressed blocks, selected blocks and a window
name: nsa
family: attention
mixers:
  nsa:
    _target_: zoology_bench.mixers.NSA
    positions: ${model.positions}
    init_std: ${model.init_std}
sequence: [nsa]
positions: rotary
