description: "Your own rows of token ids: a folder, Parquet, JSON Lines or a Hub name"
name: dataset
_target_: zoology_bench.tasks.Dataset
path: ???
inputs: input_ids
targets: targets  # -100 where nothing is scored
aligned: null     # true: targets[t] answers inputs[t]; false: labels that still need shifting
vocab_size: null  # null is the largest id plus one
holdout: 0.1      # the share of the training rows that becomes each missing split
splits: by_name   # or named_only, pooled: see docs/datasets.md
