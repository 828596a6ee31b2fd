description: The minimal gated convolution, with short and long filters in turn
name: base_conv
family: convolution
mixers:
  base_conv:
    _target_: zoology_bench.mixers.BaseConv
    taps: 3
    init_std: ${model.init_std}
  base_conv_long:
    _target_: zoology_bench.mixers.BaseConv
    taps: null
    init_std: ${model.init_std}
sequence: [base_conv, base_conv_long]
