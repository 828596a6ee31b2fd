description: "Multi-query associative recall: read key-value pairs, then answer each key"
name: mqar
_target_: zoology_bench.tasks.MQAR
vocab_size: 8192
seq_len: 64
num_pairs: 4
filler: zero     # or random
distances: near  # or uniform, far
repeats: 1       # how often the pairs are shown
