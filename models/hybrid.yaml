description: A short gated convolution, then attention
defaults: [base_conv, attention, _self_]
name: hybrid
family: hybrid
sequence: [base_conv, attention]
positions: none  # the convolution tells attention what came before each token
