"""MQAR at every load, to find how many pairs a model holds."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from zoology_bench.errors import at_least, require
from zoology_bench.tasks.base import Stage, Task
from zoology_bench.tasks.examples import IGNORE, Examples, Tokens
from zoology_bench.tasks.mixture import gather
from zoology_bench.tasks.mqar import MQAR
from zoology_bench.tasks.stages import loads

LOAD = "load"  # the slice that gives each answer's number of pairs
TOKENS_PER_PAIR = 4
MOST_PAIRS = 4096
# Above this load, a few in each doubling stand for all. With many, one would fall short by chance.
EVERY_LOAD_TO, LOADS_PER_DOUBLING = 64, 8


@dataclass(frozen=True)
class MQARLadder(Task):
    """A row is an MQAR row with 1 to `max_pairs` pairs, every key asked once, and then padding.

    inputs    2 8 2 0                       a load of 1
    inputs    2 8 4 7 4 0 2 0               a load of 2
    targets   . . . . 7 . 8 .

    Loads are spread evenly in log pairs and every row counts alike. So each load has about the
    same number of answers, and each doubling has the same weight in the overall recall.
    """

    vocab_size: int = 256
    max_pairs: int = 64
    filler: Literal["zero", "random"] = "zero"
    criterion = "capacity"
    ceiling = 1.0

    def __post_init__(self) -> None:
        at_least(1, max_pairs=self.max_pairs)
        require(self.max_pairs <= MOST_PAIRS, f"max_pairs is at most {MOST_PAIRS:,}.")
        require(
            self.vocab_size >= (least := 2 * self.max_pairs + 2),
            f"max_pairs={self.max_pairs} needs vocab_size of at least {least}, "
            f"not {self.vocab_size}.",
        )

    @property
    def seq_len(self) -> int:
        return TOKENS_PER_PAIR * self.max_pairs

    @property
    def chance(self) -> float:
        return self.rungs[0].chance

    @property
    def guessing(self) -> float:
        return float(np.mean(1 / self._loads(np.linspace(0, 1, 10_000))))

    @cached_property
    def rungs(self) -> list[MQAR]:
        """The task at 1, 2, 3, ... pairs."""
        return [
            MQAR(self.vocab_size, TOKENS_PER_PAIR * load, load, self.filler)
            for load in range(1, self.max_pairs + 1)
        ]

    def rung(self, load: int) -> MQAR:
        return self.rungs[load - 1]

    def stages(self) -> list[Stage]:
        """Every lower load is revised, as each is scored."""
        climb = [
            Stage(f"{load} pairs", self.rungs[load - 1], None, self.rungs[: load - 1], True)
            for load in loads(self.max_pairs)
        ]
        return [*self.rungs[-1].vocabulary_stages(), *climb]

    def sample(self, n: int, rng: np.random.Generator) -> Examples:
        return self._rows(self._loads(rng.random(n)), rng)

    def sample_held_out(self, n: int, rng: np.random.Generator) -> Examples:
        return self._rows(self._loads(np.linspace(0, 1, n)), rng)

    def _loads(self, quantiles: np.ndarray) -> Tokens:
        unrounded = 0.5 * (2 * self.max_pairs + 1) ** quantiles
        sparse = 2 ** (np.ceil(LOADS_PER_DOUBLING * np.log2(unrounded)) / LOADS_PER_DOUBLING)
        load = np.where(unrounded.round() <= EVERY_LOAD_TO, unrounded, sparse)
        return load.round().astype(int).clip(1, self.max_pairs)

    def _rows(self, load: Tokens, rng: np.random.Generator) -> Examples:
        rows = gather(self.rungs, load - 1, lambda task, n: task.sample(n, rng))
        marks = np.where(rows.targets == IGNORE, IGNORE, load[:, None]).astype(np.int32)
        return replace(rows, slices=rows.slices | {LOAD: marks}, weights=1 / load)
