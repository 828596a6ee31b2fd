description: TensorBoard files in the run's folder, and no W&B.
mode: disabled
tensorboard: true
