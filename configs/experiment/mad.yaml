# arXiv 2403.17844: 66 settings by 6 tries, so 396 runs for each model. Meant for GPUs.
description: The MAD protocol; its report has the MAD score
model:
  d_model: 128
  channel: [swiglu]
  tie_head: false
train:
  curriculum: none
  examples: 12800
  batch_size: 128
  steps: 20000  # 200 epochs
  valid_every: 100
  valid_examples: 1280
  test_examples: 1280
  schedule: cosine
  warmup_steps: 0
  decay_all: true
  beta2: 0.999
  stop_at: 0.999
grid:
  train.lr: [1e-4, 5e-4, 1e-3]
  train.weight_decay: [0, 0.1]
  models:
    - {model: attention, model.mixers.attention.n_heads: 16}
    - {model: [hyena, mamba, gla, deltanet]}
  tasks:  # each moves one factor at a time from its baseline
    - task: [mad_recall, mad_fuzzy]
      factors:
        - {task.vocab_size: [16, 32, 64, 128]}
        - {task.seq_len: [256, 512, 1024]}
        - &half {train.examples: 6400, train.steps: 10000}
        - &quarter {train.examples: 3200, train.steps: 5000}
        - &eighth {train.examples: 1600, train.steps: 2600}
        - &sixteenth {train.examples: 800, train.steps: 1400}
    - task: mad_noisy
      factors:
        - {task.vocab_size: [32, 48, 80, 144]}
        - {task.seq_len: [256, 512, 1024]}
        - {task.noise: [0.4, 0.6, 0.8]}
        - *half
        - *quarter
        - *eighth
        - *sixteenth
    - task: selective_copy
      factors:
        - {task.vocab_size: [16, 32, 64, 128]}
        - {task.seq_len: [512, 1024]}
        - {task.num_tokens: [32, 64, 96]}
        - *half
        - *quarter
        - *eighth
        - *sixteenth
    - task: compression
      factors:
        - {task.vocab_size: [16, 32, 64, 128]}
        - {task.seq_len: [64, 128, 256]}
        - *half
        - *quarter
        - *eighth
        - *sixteenth
    - task: memorization
      task.vocab_size: [256, 512, 1024, 2048, 4096, 8192]
      train.examples: 256
      train.steps: 400
