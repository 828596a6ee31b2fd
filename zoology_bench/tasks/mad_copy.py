"""MAD's tasks that ask for the input back (arXiv 2403.17844)."""

from dataclasses import dataclass

import numpy as np

from zoology_bench.errors import at_least
from zoology_bench.tasks.base import Task
from zoology_bench.tasks.examples import IGNORE, Examples, Role
from zoology_bench.tasks.sampling import distinct


@dataclass(frozen=True)
class SelectiveCopy(Task):
    """Tokens scattered among blanks (V - 2) are due in order after the marker (V - 1).

    inputs    _ 3 _ _ 0 3 _ | _ _ _
    targets   . . . . . . . . 3 0 3
    """

    vocab_size: int = 16
    seq_len: int = 256
    num_tokens: int = 16
    ceiling = 1.0

    def __post_init__(self) -> None:
        at_least(1, num_tokens=self.num_tokens)
        at_least(3, vocab_size=self.vocab_size)
        at_least(2 * self.num_tokens + 1, seq_len=self.seq_len)

    @property
    def chance(self) -> float:
        return 1 / (self.vocab_size - 2)

    def sample(self, n: int, rng: np.random.Generator) -> Examples:
        shape, count, blank = (n, self.seq_len), self.num_tokens, self.vocab_size - 2
        tokens, marker = rng.integers(0, blank, (n, count)), self.seq_len - count - 1
        places = np.arange(n)[:, None], np.sort(distinct(rng, n, count, 0, marker))
        inputs, targets, roles = (
            np.full(shape, blank),
            np.full(shape, IGNORE),
            np.zeros(shape, np.int8),
        )
        inputs[places], inputs[:, marker], targets[:, -count:] = tokens, blank + 1, tokens
        roles[places], roles[:, marker], roles[:, -count:] = Role.VALUE, Role.MARKER, Role.QUERY
        return Examples(inputs, targets, roles=roles)

    def spell(self, token: int) -> str:
        return {1: "|", 2: "_"}.get(self.vocab_size - token, str(token))


@dataclass(frozen=True)
class Compression(Task):
    """The head sees only the hidden state at the marker (V - 1), and must give back the row.

    inputs    3 0 7 7 |
    targets   3 0 7 7 |
    """

    vocab_size: int = 16
    seq_len: int = 32
    head: str = "zoology_bench.task_layers.Decompressor"
    ceiling = 1.0

    def __post_init__(self) -> None:
        at_least(2, vocab_size=self.vocab_size, seq_len=self.seq_len)

    @property
    def chance(self) -> float:
        return 1 / self.vocab_size

    @property
    def guessing(self) -> float:
        return (1 + (self.seq_len - 1) / (self.vocab_size - 1)) / self.seq_len

    def sample(self, n: int, rng: np.random.Generator) -> Examples:
        inputs = rng.integers(0, self.vocab_size - 1, (n, self.seq_len))
        inputs[:, -1] = self.vocab_size - 1
        roles = np.zeros(inputs.shape, np.int8)
        roles[:, -1] = Role.MARKER
        return Examples(inputs, inputs.copy(), roles=roles)

    def spell(self, token: int) -> str:
        return "|" if token == self.vocab_size - 1 else str(token)
