description: A shift and a diagonal state space, arranged like linear attention
name: h3
family: convolution
mixers:
  h3:
    _target_: zoology_bench.mixers.H3
    init_std: ${model.init_std}
sequence: [h3]
