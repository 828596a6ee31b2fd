"""What is refused before training: a model that leaks, a broken task, a size that cannot fit."""
