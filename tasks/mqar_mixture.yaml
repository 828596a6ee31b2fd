description: The Based paper's MQAR mixture, trained up to length 256 and tested up to 1,024
name: mqar_mixture
_target_: zoology_bench.tasks.Mixture
base:
  _target_: zoology_bench.tasks.MQAR
  _partial_: true
  vocab_size: 8192
  filler: random
train:
  - {seq_len: 64, num_pairs: 4, weight: 5}
  - {seq_len: 128, num_pairs: 8}
  - {seq_len: 256, num_pairs: 16}
  - {seq_len: 256, num_pairs: 32}
  - {seq_len: 256, num_pairs: 64}
test:
  - {seq_len: 64, num_pairs: 4}
  - {seq_len: 64, num_pairs: 8}
  - {seq_len: 64, num_pairs: 16}
  - {seq_len: 128, num_pairs: 32}
  - {seq_len: 256, num_pairs: 64}
  - {seq_len: 512, num_pairs: 128}
  - {seq_len: 1024, num_pairs: 256}
