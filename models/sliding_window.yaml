description: Attention over the latest tokens only
name: sliding_window
family: attention
mixers:
  sliding_window:
    _target_: zoology_bench.mixers.SlidingWindow
    window: 16
    positions: ${model.positions}
    init_std: ${model.init_std}
sequence: [sliding_window]
positions: rotary
