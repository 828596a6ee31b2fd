description: "A value is the next key: follow the chain to its end"
name: multi_hop
_target_: zoology_bench.tasks.MultiHop
vocab_size: 256
seq_len: 32
num_pairs: 4  # in all chains together
hops: 2
