# Part of a versioned protocol: any change makes a leaderboard_v2.
description: The leaderboard's MQAR mixture, with up to 16 pairs
name: leaderboard_v1
_target_: zoology_bench.tasks.Mixture
base:
  _target_: zoology_bench.tasks.MQAR
  _partial_: true
  vocab_size: 64
train:  # the short rows get a model off the guessing level
  - {seq_len: 8, num_pairs: 2}
  - {seq_len: 12, num_pairs: 3}
  - {seq_len: 16, num_pairs: 4}
  - {seq_len: 24, num_pairs: 6}
  - {seq_len: 32, num_pairs: 8}
  - {seq_len: 48, num_pairs: 12}
  - {seq_len: 64, num_pairs: 16}
test:
  - {seq_len: 16, num_pairs: 4}
  - {seq_len: 32, num_pairs: 8}
  - {seq_len: 64, num_pairs: 16}
