description: "MAD: recall where keys and values are one to three tokens long"
name: mad_fuzzy
_target_: zoology_bench.tasks.FuzzyRecall
vocab_size: 16
seq_len: 128
key_tokens: 3
value_tokens: 3
