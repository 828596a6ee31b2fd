description: Steps down an attention and memory energy with shared weights, made causal
name: energy_transformer
family: attention
mixers:
  energy:
    _target_: zoology_bench.mixers.EnergyTransformer
    causal: ${model.causal}
    init_std: ${model.init_std}
sequence: [energy]
positions: learned
