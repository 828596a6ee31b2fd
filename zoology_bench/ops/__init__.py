"""Tensor functions without parameters. `reference` holds the slow twin of each fast op."""
