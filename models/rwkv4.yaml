description: A gated, exponentially weighted mean for each channel
name: rwkv4
family: convolution
mixers:
  rwkv4:
    _target_: zoology_bench.mixers.RWKV4
    init_std: ${model.init_std}
sequence: [rwkv4]
