description: "Language modelling on your own text, with the loss on recall hits and on the rest"
name: text
_target_: zoology_bench.tasks.Text
path: ???         # a text file, a folder of them, or what `datasets` loads
seq_len: 256
tokenizer: null   # a tokenizer.json or a Hub name; null trains a byte-level BPE
vocab_size: null  # of that BPE; null is 8192
holdout: 0.05     # the share of the documents that becomes each missing split
splits: by_name   # or named_only, pooled: see docs/datasets.md
near_copies: drop # of held-out documents, from training; or keep
rare: null        # a hit's bigram is in training at most so often; null is 1,250 per 10B tokens
