description: "The commonest token of the row"
name: vocab_majority
_target_: zoology_bench.tasks.Majority
vocab_size: 16
seq_len: 32
