description: Mamba, then attention
defaults: [mamba, attention, _self_]
name: mamba_attention
family: hybrid
sequence: [mamba, attention]
positions: none
