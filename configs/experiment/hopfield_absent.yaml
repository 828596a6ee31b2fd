description: Do exact zeros or a null slot help a model to say "not found"?
defaults: [hopfield_steps, _self_]
grid:
  model.mixers.hopfield.steps: [1]
  task: [mqar_absent]
  model.mixers.hopfield.separation: [softmax, sparsemax]
  model.mixers.hopfield.null_slot: [false, true]
