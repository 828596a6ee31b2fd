"""Multiple-instance learning with a low witness rate (arXiv 2008.02217).

inputs    9 7 3 8 8 6 |      the signals are 2 and 3
targets   . . . . . . 1      1 if the bag holds a signal, else 0
"""

from dataclasses import dataclass

import numpy as np

from zoology_bench.errors import at_least
from zoology_bench.tasks.base import Task
from zoology_bench.tasks.examples import IGNORE, Examples, Role
from zoology_bench.tasks.sampling import distinct

LABELS = 2


@dataclass(frozen=True)
class Bags(Task):
    """Half of the bags hold `witnesses` signal tokens. The signals are the same in every bag."""

    vocab_size: int = 256
    seq_len: int = 128
    signals: int = 8
    witnesses: int = 1
    chance = guessing = 0.5
    ceiling = 1.0

    def __post_init__(self) -> None:
        at_least(1, signals=self.signals, witnesses=self.witnesses)
        at_least(LABELS + self.signals + 2, vocab_size=self.vocab_size)
        at_least(self.witnesses + 1, seq_len=self.seq_len)

    def sample(self, n: int, rng: np.random.Generator) -> Examples:
        shape, ordinary, marker = (n, self.seq_len), LABELS + self.signals, self.vocab_size - 1
        inputs, labels = rng.integers(ordinary, marker, shape), rng.integers(0, 2, n)
        positive = np.flatnonzero(labels)
        places = positive[:, None], distinct(rng, len(positive), self.witnesses, 0, shape[1] - 1)
        inputs[places] = rng.integers(LABELS, ordinary, places[1].shape)
        targets, roles = np.full(shape, IGNORE), np.zeros(shape, np.int8)
        inputs[:, -1], targets[:, -1] = marker, labels
        roles[places], roles[:, -1] = Role.KEY, Role.MARKER
        return Examples(inputs, targets, roles=roles)

    def spell(self, token: int) -> str:
        return "|" if token == self.vocab_size - 1 else str(token)
