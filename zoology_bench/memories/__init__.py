"""Associative memories, studied without training.

patterns are (..., patterns, dim) and states are (..., queries, dim); leading dimensions are trials.
"""

from zoology_bench.memories.binary import Dense
from zoology_bench.memories.continuous import Continuous, retrieve
from zoology_bench.memories.kanerva import Kanerva, KanervaSoftmax

__all__ = ["Continuous", "Dense", "Kanerva", "KanervaSoftmax", "retrieve"]
