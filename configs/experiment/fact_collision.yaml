# The less often training contradicts a stored fact, the louder it is. To see who wins:
#   zoology-bench inspect runs/fact_collision --part context/contradicts
description: When does a stored fact outvote the context? A few minutes on 2 cores
defaults:
  - override /task: fact_collision
task:
  vocab_size: 64
model:
  d_model: 32
  channel: [mlp]
train:
  curriculum: none
  batch_size: 64
  lr: 1e-2
  steps: 1500
  stop_at: null
  valid_every: 100
grid:
  models:
    - {model: attention, model.mixers.attention.recency: 16}
    - {model: hybrid}
  task.contradicts: [0.0, 0.01, 0.03, 0.1, 0.3]
  seed: [0, 1, 2]
