description: "MAD: give back the whole row from the last hidden state alone"
name: compression
_target_: zoology_bench.tasks.Compression
vocab_size: 16
seq_len: 32
head: zoology_bench.task_layers.Decompressor
