description: One GPU for each run
partition: null   # null is the cluster's default
account: null
minutes: 120      # at the limit, a job saves its runs and queues itself again
gpus: 1           # or a type and a count, as in a100:1
cpus: 4
memory: 16G
setup: []         # shell lines to run first, as in [module load cuda]
max_running: 32   # jobs at a time
sbatch: {}        # any other option, as in {constraint: a100}
