description: W&B files in the run's folder, for `wandb sync` later. Nothing leaves the machine.
mode: offline
