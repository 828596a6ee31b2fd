description: "MAD: learn one fixed map from keys to values"
name: memorization
_target_: zoology_bench.tasks.Memorization
vocab_size: 256
seq_len: 32
