"""Functions of a whole row. Its symbols are [0, V - 1), so V = 3 gives bits.

The last token, V - 1, carries the one target. A cumulative form has a target at every position.
"""

import math
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from zoology_bench.errors import at_least
from zoology_bench.tasks.base import Task
from zoology_bench.tasks.examples import IGNORE, Examples, Role, Tokens
from zoology_bench.tasks.sampling import occurrences, one_of, pick


@dataclass(frozen=True)
class Circuit(Task):
    vocab_size: int = 3
    seq_len: int = 32
    cumulative: bool = False
    ceiling = 1.0

    def __post_init__(self) -> None:
        at_least(3, vocab_size=self.vocab_size)
        at_least(2, seq_len=self.seq_len)

    @property
    def chance(self) -> float:
        return 1 / (self.vocab_size - 1)

    @property
    def guessing(self) -> float:
        """Of always giving the commonest answer."""
        return self.chance

    def running(self, symbols: Tokens) -> Tokens:
        """The answer for every prefix."""
        raise NotImplementedError

    def final(self, symbols: Tokens, rng: np.random.Generator) -> Tokens:
        """The answer for the whole row, which it may mend."""
        raise NotImplementedError

    def sample(self, n: int, rng: np.random.Generator) -> Examples:
        marker = self.vocab_size - 1
        inputs = rng.integers(0, marker, (n, self.seq_len))
        if self.cumulative:
            return Examples(inputs, self.running(inputs))
        targets, roles = np.full_like(inputs, IGNORE), np.zeros(inputs.shape, np.int8)
        inputs[:, -1], targets[:, -1] = marker, self.final(inputs[:, :-1], rng)
        roles[:, -1] = Role.MARKER
        return Examples(inputs, targets, roles=roles)


class Parity(Circuit):
    """The sum, modulo the number of symbols.

    inputs    1 0 1 1 2
    targets   . . . . 1
    """

    def running(self, symbols: Tokens) -> Tokens:
        return symbols.cumsum(1) % (self.vocab_size - 1)

    def final(self, symbols: Tokens, rng: np.random.Generator) -> Tokens:
        return symbols.sum(1) % (self.vocab_size - 1)


class Majority(Circuit):
    """The commonest symbol. Between bits, a tie is 0. Among more symbols there are no ties:
    a tied prefix is not scored, and in a tied row one symbol is changed.

    inputs    1 0 0 1 1 2
    targets   . . . . . 1
    """

    @property
    def guessing(self) -> float:
        if self.vocab_size > 3:
            return self.chance
        lengths = range(1, self.seq_len + 1) if self.cumulative else [self.seq_len - 1]
        return fmean((1 + _tie(bits)) / 2 for bits in lengths)

    def running(self, symbols: Tokens) -> Tokens:
        if self.vocab_size == 3:
            return 1 * (2 * symbols.cumsum(1) > np.arange(1, symbols.shape[1] + 1))
        counts = occurrences(symbols).before
        top = np.maximum.accumulate(counts, 1)
        # The last symbol to reach the top count leads if it raised that count, and else has tied.
        raised = np.diff(top, prepend=-1) > 0
        last = np.maximum.accumulate(np.arange(symbols.shape[1]) * (counts == top), 1)
        return pick(np.where(raised, symbols, IGNORE), last)

    def final(self, symbols: Tokens, rng: np.random.Generator) -> Tokens:
        if self.vocab_size == 3:
            return 1 * (2 * symbols.sum(1) > symbols.shape[1])
        counts = occurrences(symbols).before
        winner = pick(symbols, counts.argmax(1)[:, None])
        tied = np.flatnonzero((counts == counts.max(1, keepdims=True)).sum(1) > 1)
        symbols[tied[:, None], one_of(rng, symbols[tied] != winner[tied])] = winner[tied]
        return winner[:, 0]


def _tie(bits: int) -> float:
    log_ways = math.lgamma(bits + 1) - 2 * math.lgamma(bits / 2 + 1)
    return 0.0 if bits % 2 else math.exp(log_ways - bits * math.log(2))
