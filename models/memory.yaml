description: Attention with a product-key memory in place of the MLP
defaults: [attention, _self_]
name: memory
family: memory
mixers:
  product_key:
    _target_: zoology_bench.mixers.ProductKeyMemory
channel: [product_key]
