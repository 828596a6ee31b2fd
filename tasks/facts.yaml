description: "Many fixed facts, some far commoner than others, that only the weights can hold"
name: facts
_target_: zoology_bench.tasks.Facts
vocab_size: 512
seq_len: 16
num_facts: 16384
exponent: 1.0  # of Zipf's law
