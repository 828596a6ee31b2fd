"""From a model and a task to scores: batches, optimiser, the Lightning loop."""
