description: "The majority of every prefix"
name: cumulative_majority
_target_: zoology_bench.tasks.Majority
vocab_size: 3
seq_len: 32
cumulative: true
