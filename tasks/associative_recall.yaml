description: "Read key-value pairs, then answer one key"
name: associative_recall
_target_: zoology_bench.tasks.MQAR
vocab_size: 256
seq_len: 32
num_pairs: 4
num_queries: 1
