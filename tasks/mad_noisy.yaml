description: "MAD: recall with noise between the pairs"
name: mad_noisy
_target_: zoology_bench.tasks.InContextRecall
vocab_size: 32
seq_len: 128
noise: 0.2        # the share of pairs that noise replaces
noise_tokens: 16  # the top of the vocabulary
