description: "Are there more ones than zeros?"
name: majority
_target_: zoology_bench.tasks.Majority
vocab_size: 3  # the symbols, and a marker
seq_len: 32
