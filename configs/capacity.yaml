# Every setting of `capacity`. Any of them takes several values: memory=modern,sparse.
study: retrieval
vary: null          # the horizontal axis; null is the one of `axes` with several values, or load

memory: [classical, dense, exponential, modern, sparse]  # or kanerva, kanerva_softmax
steps: 10           # at most; in a binary memory, a step visits every unit once
beta: 1.0           # exponential, modern, sparse
similarity: dot     # modern, sparse: or cosine, euclidean, manhattan
separation: null    # in place of their softmax and sparsemax: identity, power, entmax, max
degree: 3           # of dense, and of the separation power
alpha: 1.5          # of entmax
addresses: 10000    # kanerva
active: 0.01        # the share of its addresses within the radius

patterns: random    # signs; or a .npy or .safetensors file of (patterns, dim)
tensor: null        # its name in a safetensors file
dim: 64             # a file brings its own
load: 0.5           # patterns per unit
count: null         # patterns, in place of load
correlation: 0.0    # the mean overlap of two patterns of one cluster
clusters: 4

noise: 0.1          # the share of a query's signs that are flipped
queries: 32         # in each trial
trials: 8           # each with other patterns; intervals are over these
threshold: 0.9      # the cosine that counts as arriving
seed: 0

axes:  # the values that `vary` takes, unless they are given
  load: [0.0625, 0.125, 0.1875, 0.25, 0.5, 1, 2, 4, 8, 16]
  count: [4, 16, 64, 256, 1024, 4096]
  noise: [0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5]
  beta: [0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100]
  steps: [1, 2, 3, 4, 6, 10, 20]
  correlation: [0, 0.2, 0.4, 0.6, 0.7, 0.8, 0.9]

studies:
  retrieval: {}
  cliff:
    memory: classical
    dim: [100, 400, 1600]
    load: [0.1, 0.12, 0.14, 0.16, 0.18, 0.2, 0.24]
    noise: 0
    steps: 60
    queries: 16
    trials: 6
  kanerva:
    memory: [kanerva, kanerva_softmax]
    count: [32, 128]
    addresses: 100000
    active: 0.001
    vary: noise
    trials: 4
  # These four take only seed and trials.
  growth: {trials: 4}
  outer: {trials: 32}
  worked: {}
  identities: {}
