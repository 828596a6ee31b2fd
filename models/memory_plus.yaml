description: Attention with gated memory layers that share one table
defaults: [attention, _self_]
name: memory_plus
family: memory
mixers:
  memory_plus:
    _target_: zoology_bench.mixers.MemoryPlus
channel: [memory_plus]
