"""The stages that a task offers to the curriculum, and the pieces that ours are built from."""

from dataclasses import dataclass, replace

import numpy as np

from zoology_bench.tasks.base import Stage, Task
from zoology_bench.tasks.examples import IGNORE, Examples, Tokens

# Two pairs can be told apart by position alone, which teaches nothing about three.
FIRST_LOAD = 3
VOCABULARIES = (12, 32, 64, 128, 512, 2048, 8192, 32768)


@dataclass(frozen=True, eq=False)
class Renumbered(Task):
    """A task with a small vocabulary, whose token i is written as `tokens[i]` of a large one."""

    small: Task
    tokens: Tokens
    vocab_size: int

    @property
    def seq_len(self) -> int:
        return self.small.seq_len

    @property
    def guessing(self) -> float | None:
        return self.small.guessing

    def sample(self, n: int, rng: np.random.Generator) -> Examples:
        rows = self.small.sample(n, rng)
        # A stacked input is key * V + value. Any other has the key 0, which stays 0.
        keys, values = np.divmod(rows.inputs, len(self.tokens))
        inputs = self.tokens[keys] * self.vocab_size + self.tokens[values]
        targets = np.where(rows.targets == IGNORE, IGNORE, self.tokens[rows.targets.clip(min=0)])
        return replace(rows, inputs=inputs, targets=targets, lures={})


def vocabulary_stage(small: Task, tokens: Tokens, vocab_size: int) -> Stage:
    return Stage(f"vocabulary {len(tokens)}", Renumbered(small, tokens, vocab_size), tokens)


def vocabularies(least: int, whole: int) -> list[int]:
    """The sizes on the way to the whole vocabulary."""
    return [size for size in VOCABULARIES if least <= size < whole]


def keys_and_values(size: int, whole: int) -> Tokens:
    """The first few keys and the first few values, where each have half of a vocabulary."""
    return np.r_[: size // 2, whole // 2 + np.arange(size - size // 2)]


def loads(most: int) -> list[int]:
    """3, 4, 6, 8, 12, 16, ... pairs, ending with `most`."""
    rungs = (base << n for n in range(most.bit_length()) for base in (FIRST_LOAD, 4))
    return [*(load for load in rungs if load < most), most]


def doublings(start: int, end: int) -> list[int]:
    """start, 2 start, 4 start, ... while below `end`."""
    return [start << n for n in range(end.bit_length()) if start << n < end]
