description: Attention with a mixture of experts in place of the MLP
defaults: [attention, _self_]
name: moe
family: memory
mixers:
  moe:
    _target_: zoology_bench.mixers.MoE
    init_std: ${model.init_std}
channel: [moe]
