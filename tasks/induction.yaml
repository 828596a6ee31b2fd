description: "Text from fixed bigrams, in which a few triggers get a new successor in each row"
name: induction
_target_: zoology_bench.tasks.Induction
vocab_size: 65
seq_len: 256
num_triggers: 5
text: null  # a file to count the bigrams in; null makes them up
