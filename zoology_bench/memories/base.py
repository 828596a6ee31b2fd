"""What a memory is, and the blocks that keep its (queries, patterns) scores small."""

from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor

BLOCK = 2**23  # scores at a time


class Memory(Protocol):
    @property
    def binary(self) -> bool:
        """Whether it stores only the signs of its patterns."""

    def recall(self, patterns: Tensor, states: Tensor, steps: int) -> Tensor: ...

    def energy(self, patterns: Tensor, states: Tensor) -> Tensor | None:
        """(..., queries), which `recall` never raises; None if it has none."""


def in_blocks(work: Callable[[Tensor], Tensor], states: Tensor, each: int) -> Tensor:
    """`work` on a few queries at a time, where one query takes `each` scores in each trial."""
    size = max(1, BLOCK // (each * states.shape[:-2].numel()))
    # Results kept apart would split the holes that the scores leave, and the heap would grow.
    first = work(states[..., :size, :])
    results = first.new_empty(*first.shape[:-2], states.shape[-2], first.shape[-1])
    for start in range(0, states.shape[-2], size):
        rows = slice(start, start + size)
        results[..., rows, :] = work(states[..., rows, :]) if start else first
    return results


def signs(x: Tensor, ties: Tensor | float = 1.0) -> Tensor:
    return torch.where(x == 0, ties, x.sign())
