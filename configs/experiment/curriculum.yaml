description: Attention with default settings, at the sizes of Zoology's Figure 2 and at others
grid:
  seed: [0, 1, 2, 3, 4]
  sizes:
    - {task.seq_len: 64, task.num_pairs: 4}
    - {task.seq_len: 128, task.num_pairs: 8}
    - {task.seq_len: 256, task.num_pairs: 16}
    - {task.seq_len: 512, task.num_pairs: 64}
    # Sizes at which the curriculum was not developed.
    - {task.seq_len: 100, task.num_pairs: 7, task.vocab_size: 5000, seed: [0, 1]}
    - {task.seq_len: 330, task.num_pairs: 41, task.vocab_size: 1000, task.distances: far, seed: [0, 1]}
    - {task.seq_len: 200, task.num_pairs: 20, task.filler: random, seed: [0, 1]}
