description: What does one map for queries and keys cost?
defaults: [hopfield_steps, _self_]
grid:
  model.mixers.hopfield.steps: [1]
  model.mixers.hopfield.tied: [false, true]
  stacks:
    - {model.name: conv+hopfield}
    - model.name: hopfield  # two such layers, on a task that they can solve in this budget
      model.sequence: hopfield
      model.positions: rotary
      model.mixers.hopfield.recency: 16
      model.d_model: 32
      task.vocab_size: 32
      task.seq_len: 16
      task.num_pairs: 4
      train.lr: [3e-3, 1e-2]
