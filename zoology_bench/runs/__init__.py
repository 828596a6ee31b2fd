"""Planning runs and carrying them out: here, in worker processes, or on Slurm."""
