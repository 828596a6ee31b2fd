description: Does a bag of tokens hold one of a few signals? One instance in 127 decides
name: bags
_target_: zoology_bench.tasks.Bags
vocab_size: 256
seq_len: 128
signals: 8
witnesses: 1
