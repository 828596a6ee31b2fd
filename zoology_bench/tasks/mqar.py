"""Multi-query associative recall (arXiv 2312.04927).

inputs    2 8 4 7 0 0 4 0 0 0 2 0      two pairs, then each key again
targets   . . . . . . 7 . . . 8 .      the answer never enters the input
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from zoology_bench.errors import require
from zoology_bench.tasks.base import IGNORE, Examples
from zoology_bench.tasks.sampling import avoiding, distinct, weighted_distinct


@dataclass(frozen=True)
class MQAR:
    """Keys come from [1, V/2) and values from [V/2, V).

    Query slot g is drawn with weight (g + 1)^(power - 1), so `power=1` is uniform.
    """

    vocab_size: int = 8192
    seq_len: int = 64
    num_pairs: int = 4
    filler: Literal["zero", "random"] = "zero"
    power: float = 0.01

    def __post_init__(self) -> None:
        pairs = f"num_pairs={self.num_pairs}"
        require(self.num_pairs >= 1, f"{pairs} must be at least 1.")
        require(self.seq_len % 2 == 0, f"seq_len={self.seq_len} must be even.")
        require(
            self.seq_len >= 4 * self.num_pairs,
            f"{pairs} needs seq_len of at least {4 * self.num_pairs}, not {self.seq_len}.",
        )
        require(
            self.vocab_size >= 2 * self.num_pairs + 2,
            f"{pairs} needs vocab_size of at least {2 * self.num_pairs + 2}, "
            f"not {self.vocab_size}.",
        )
        require(self.filler in ("zero", "random"), f"filler={self.filler} is not zero or random.")
        require(0 < self.power <= 16, f"power={self.power} must be above 0 and at most 16.")

    @property
    def chance(self) -> float:
        return 1 / (self.vocab_size - self.vocab_size // 2)

    @property
    def guessing(self) -> float:
        # No answer is ever shown, so earlier guesses rule nothing out.
        return 1 / self.num_pairs

    def sample(self, n: int, rng: np.random.Generator) -> Examples:
        pairs, half, context = self.num_pairs, self.vocab_size // 2, 2 * self.num_pairs
        keys = distinct(rng, n, pairs, 1, half)
        values = distinct(rng, n, pairs, half, self.vocab_size)
        weights = np.arange(1, (self.seq_len - context) // 2 + 1) ** (self.power - 1.0)
        asked = context + 2 * weighted_distinct(rng, n, pairs, weights)

        if self.filler == "random":
            inputs = avoiding(rng, keys, self.seq_len, self.vocab_size)
        else:
            inputs = np.zeros((n, self.seq_len), np.int64)
        inputs[:, 0:context:2], inputs[:, 1:context:2] = keys, values
        targets = np.full_like(inputs, IGNORE)
        distance = np.zeros(inputs.shape, np.int32)
        rows = np.arange(n)[:, None]
        inputs[rows, asked], targets[rows, asked] = keys, values
        distance[rows, asked] = asked - np.arange(0, context, 2)
        return Examples(inputs, targets, {"distance": distance})
