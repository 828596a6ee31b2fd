description: Attention whose weights can be exactly zero (1.5-entmax)
defaults: [hopfield, _self_]
name: sparse_hopfield
family: attention
mixers:
  hopfield:
    separation: entmax
