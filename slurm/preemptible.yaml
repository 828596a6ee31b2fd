description: A GPU in a partition whose jobs can be preempted; runs resume where they were
defaults: [gpu, _self_]
partition: preemptible  # yours may be called scavenger, preempt or low
minutes: 60             # short jobs fit into more gaps
max_running: 128
