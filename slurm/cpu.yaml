description: Two cores for each run, and no GPU
defaults: [gpu, _self_]
gpus: 0
cpus: 2
memory: 4G
max_running: 100
