description: "The parity of every prefix"
name: cumulative_parity
_target_: zoology_bench.tasks.Parity
vocab_size: 3
seq_len: 32
cumulative: true
