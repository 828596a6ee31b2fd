description: The largest convolutions of `gap`, trained at one load alone; about 3 minutes on 2 cores
task:
  vocab_size: 256
model:
  d_model: 128
grid:
  loads:
    - {task.num_pairs: 8, task.seq_len: 32}
    - {task.num_pairs: 16, task.seq_len: 64, train.curriculum: [auto, none]}
  models:  # at the rates that tuning picks in `gap`
    - {model: base_conv, train.lr: 1e-2}
    - {model: hyena, train.lr: 3e-3}
