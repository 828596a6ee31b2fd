description: "Some keys are bound again: answer with the latest value"
name: mqar_forgetting
_target_: zoology_bench.tasks.ForgettingMQAR
vocab_size: 256
seq_len: 64
num_pairs: 8
num_updates: 4
