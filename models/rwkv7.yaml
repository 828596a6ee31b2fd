description: A generalised delta rule with token shifts
name: rwkv7
family: linear_attention
mixers:
  rwkv7:
    _target_: zoology_bench.mixers.RWKV7
sequence: [rwkv7]
