description: Gated long convolution with implicit filters
name: hyena
family: convolution
mixers:
  hyena:
    _target_: zoology_bench.mixers.Hyena
    init_std: ${model.init_std}
sequence: [hyena]
