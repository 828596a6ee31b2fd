description: Several runs on each GPU, as one of these models fills only a few percent of it
defaults: [gpu, _self_]
runs_at_once: 4
runs_per_job: 16  # more than at once, so that a short run's place is taken again
cpus: 8
memory: 32G
