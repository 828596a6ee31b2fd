description: "MQAR with key and value in one input, so that one layer can solve it"
name: mqar_stacked
_target_: zoology_bench.tasks.StackedMQAR
vocab_size: 256
seq_len: 32
num_pairs: 16
input_layer: zoology_bench.task_layers.PairEmbedding
