description: Live to W&B; needs `wandb login`.
mode: online
