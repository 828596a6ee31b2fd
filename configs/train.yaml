# Every setting of a run. Later files win: this one, the model, the task, the experiment.
defaults:
  - _self_
  - model: attention
  - task: mqar
  - logger: offline
  - slurm: null
  - experiment: null

seed: 0                     # weights and training batches; never validation or test data
backend: auto               # GPU kernels where installed; or torch, kernels to insist, compiled
runs_dir: runs
sweep: default              # the folder under runs_dir; an experiment uses its own name
save_every: 30              # seconds between the checkpoints that a stopped run resumes from
init_from: null             # a finished run's folder: start from its weights and its settings
grid: {}                    # an experiment's axes: see docs/sweeps.md

model:
  d_model: 64
  n_layers: 2
  sequence: ???             # each block's sequence mixer; the list repeats over the blocks
  channel: [none]           # likewise its channel mixer: none, mlp, swiglu or one of your own
  mixers:                   # what those names stand for; model files add theirs
    mlp: {_target_: zoology_bench.mixers.MLP, init_std: "${model.init_std}"}
    swiglu: {_target_: zoology_bench.mixers.SwiGLU, init_std: "${model.init_std}"}
    identity: {_target_: zoology_bench.mixers.Identity}
  canon: false              # a short convolution before each sequence mixer, or those in a list
  canon_taps: 4
  positions: none           # rotary, learned or none
  tie_head: true
  dropout: 0.0              # on the embeddings
  init_std: null            # one scale for all matrices; null scales each with its width
  causal: true              # false admits a model that sees the future, and marks its results
  param_budget: null        # a parameter count, which replaces d_model by the nearest valid width
  budget_counts: total      # or non_embedding

train:
  lr: 3e-3                  # or tune: chosen on a seed that is not reported
  tune_rates: [1e-3, 3e-3, 1e-2]  # where tuning starts; it widens the grid by itself
  steps: 2000
  batch_tokens: 2048        # a step has as many rows as fit into this, and at least one
  batch_size: null          # a number of rows, which replaces batch_tokens
  curriculum: auto          # from easy stages up to the task, if it has any; or none
  stop_at: 0.995            # validation recall that ends a run; null for never
  schedule: trapezoid       # level, then down to zero over the last fifth; or cosine, constant
  loss: null                # answers, or next_token for every position; null is the task's choice
  warmup_steps: 50
  optimizer:                # any torch optimiser, with its other arguments beside it
    _target_: torch.optim.AdamW
  weight_decay: 0.1
  decay_all: false          # true also decays biases and gains
  beta2: 0.98               # for an optimiser that has `betas`, unless it is given them
  examples: null            # a fixed training set of this size, in shuffled epochs; null is fresh
  valid_every: null         # steps; null is a tenth of the budget, and at most 200
  valid_examples: 1000
  test_examples: 3000

trainer: {}                 # goes to lightning.Trainer: trainer.precision=bf16-mixed
