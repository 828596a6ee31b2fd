description: "Some queries have no pair: answer those with not-found"
name: mqar_absent
_target_: zoology_bench.tasks.AbsentMQAR
vocab_size: 256
seq_len: 64
num_pairs: 4
absent: 0.25
