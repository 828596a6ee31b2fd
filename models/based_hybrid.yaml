description: A short gated convolution, a sliding window, then Taylor linear attention
defaults: [base_conv, sliding_window, based, _self_]
name: based_hybrid
family: hybrid
sequence: [base_conv, sliding_window, based]
n_layers: 3
positions: rotary
