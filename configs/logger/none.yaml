description: No W&B. The run's folder still has everything.
mode: disabled
