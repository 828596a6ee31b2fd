description: "MAD: a stream of pairs; give the value of each key that comes again"
name: mad_recall
_target_: zoology_bench.tasks.InContextRecall
vocab_size: 16
seq_len: 128
