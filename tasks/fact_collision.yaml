description: "Stored facts against a context that agrees, contradicts (and wins) or is silent"
name: fact_collision
_target_: zoology_bench.tasks.FactCollision
vocab_size: 128
num_queries: 4
contradicts: 0.1  # shares of the training queries; the rest agree
silent: 0.5
rare: 0.1         # how often the relation is R and not F
