description: How do beta and the similarity move recall?
defaults: [hopfield_steps, _self_]
grid:
  model.mixers.hopfield.steps: [1]
  model.mixers.hopfield.similarity: [dot, cosine, euclidean, manhattan]
  model.mixers.hopfield.beta: [0.25, 2, 16]
