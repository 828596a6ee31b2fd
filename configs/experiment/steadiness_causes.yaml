description: Why capacity depends on the seed; changes to the recipe and the models. 2 hours of one core
defaults:
  - override /task: mqar_ladder
model:
  d_model: 32
  canon: true
train:
  lr: 1e-2
grid:
  seed: [0, 1, 2, 3, 4]
  changes:  # each to be read against experiment=steadiness
    - {model: [gla, retnet, mamba2, h3, based_hybrid], trainer.gradient_clip_val: 1}
    - {model: [gla, mamba2, hyena], train.steps: 8000}
    - {model: gla, train.schedule: cosine}
    - {model: gla, train.weight_decay: 0}
    - {model: gla, train.lr: 3e-2}
    - {model: gla, train.batch_tokens: 1024, train.steps: 4000}
    - {model: gla, model.mixers.gla.n_heads: 1}
    - {model: retnet, model.mixers.retnet.n_heads: 1}
    - {model: [gla, retnet, mamba, mamba2, mamba3, gated_deltanet, h3, hyena, s4d], model.n_layers: 1}
    - {model: selective_learned, model.mixers.selective_learned.keep: 256}
    - {model: based_hybrid, model.sequence: [[base_conv, based]], model.n_layers: 2, model.positions: none}
