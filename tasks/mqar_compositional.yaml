description: "A key is two tokens, and neither decides the value alone"
name: mqar_compositional
_target_: zoology_bench.tasks.CompositionalMQAR
vocab_size: 256
seq_len: 64
num_pairs: 4  # a square
