description: "MAD: after the marker, give back the scattered tokens in order"
name: selective_copy
_target_: zoology_bench.tasks.SelectiveCopy
vocab_size: 16
seq_len: 256
num_tokens: 16
