"""Multi-query associative recall (arXiv 2312.04927), and its variants."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from zoology_bench.errors import at_least, require
from zoology_bench.tasks.examples import IGNORE, Role, Tokens
from zoology_bench.tasks.recall import Quiz, Recall
from zoology_bench.tasks.sampling import distinct, interleave, pick


@dataclass(frozen=True)
class MQAR(Recall):
    """Keys come from [1, V/2) and values from [V/2, V).

    inputs    2 8 4 7 0 0 4 0 0 0 2 0      two pairs, then each key again
    targets   . . . . . . 7 . . . 8 .      the answer never enters the input
    """

    num_queries: int | None = None

    def __post_init__(self) -> None:
        require(
            self.num_queries is None or 1 <= self.num_queries <= self.num_pairs,
            f"num_queries={self.num_queries} must be from 1 to num_pairs={self.num_pairs}.",
        )
        super().__post_init__()

    @property
    def asked(self) -> int:
        return self.num_queries or self.num_pairs

    def load_settings(self, load: int) -> dict[str, Any]:
        return {"num_pairs": load, "num_queries": self.num_queries and min(load, self.num_queries)}

    def quiz(self, n: int, rng: np.random.Generator) -> Quiz:
        pairs, half = self.num_pairs, self.vocab_size // 2
        keys, values = (
            distinct(rng, n, pairs, 1, half),
            distinct(rng, n, pairs, half, self.vocab_size),
        )
        every = np.arange(pairs)[None]
        asked = distinct(rng, n, self.asked, 0, pairs) if self.asked < pairs else every
        queries = pick(keys, asked)[..., None]
        return Quiz(interleave(keys, values), queries, pick(values, asked), 2 * asked, keys)


@dataclass(frozen=True)
class ForgettingMQAR(Recall):
    """Some keys are bound again, and the latest value counts.

    inputs    2 8 4 7 2 9 4 0 2 0
    targets   . . . . . . 7 . 9 .      8 is stale
    """

    num_pairs: int = 8
    num_updates: int = 4
    kinds = ("kept", "updated")

    def __post_init__(self) -> None:
        require(
            1 <= self.num_updates <= self.num_pairs,
            f"num_updates={self.num_updates} must be from 1 to num_pairs={self.num_pairs}.",
        )
        super().__post_init__()

    @property
    def bindings(self) -> int:
        return self.num_pairs + self.num_updates

    @property
    def smallest_vocabulary(self) -> int:
        return 2 * self.bindings

    def load_settings(self, load: int) -> dict[str, Any]:
        updates = math.ceil(load * self.num_updates / self.num_pairs)
        return {"num_pairs": load, "num_updates": updates}

    def quiz(self, n: int, rng: np.random.Generator) -> Quiz:
        pairs, half = self.num_pairs, self.vocab_size // 2
        keys = distinct(rng, n, pairs, 1, half)
        values = distinct(rng, n, self.bindings, half, self.vocab_size)
        again = distinct(rng, n, self.num_updates, 0, pairs)
        latest = np.tile(np.arange(pairs), (n, 1))
        np.put_along_axis(latest, again, np.arange(pairs, self.bindings)[None], 1)
        context, updated = interleave(np.hstack([keys, pick(keys, again)]), values), latest >= pairs
        lures = {"stale": np.where(updated, values[:, :pairs], IGNORE)}
        return Quiz(
            context, keys[..., None], pick(values, latest), 2 * latest, keys, 1 * updated, lures
        )


@dataclass(frozen=True)
class CompositionalMQAR(Recall):
    """A key is two tokens, and neither decides the value alone. V - 1 splits in three.

    inputs    1 4 9 2 5 7 1 5 8 2 4 10 1 5 0 ...      all of {1, 2} x {4, 5}
    targets   . . . . . . . . . . . .  . 8 .
    """

    binding = (Role.KEY, Role.KEY, Role.VALUE)

    def __post_init__(self) -> None:
        super().__post_init__()
        side = math.isqrt(self.num_pairs)
        require(side * side == self.num_pairs, f"num_pairs={self.num_pairs} must be a square.")

    @property
    def smallest_vocabulary(self) -> int:
        return 3 * self.num_pairs + 1

    @property
    def chance(self) -> float:
        return 1 / (self.vocab_size - 1 - 2 * ((self.vocab_size - 1) // 3))

    def load_settings(self, load: int) -> dict[str, Any]:
        return {"num_pairs": max(2, math.isqrt(load)) ** 2}

    def small_vocabulary(self, size: int) -> Tokens:
        few, third = (size - 1) // 3, (self.vocab_size - 1) // 3
        values = 1 + 2 * third + np.arange(size - 1 - 2 * few)
        return np.r_[: 1 + few, 1 + third + np.arange(few), values]

    def quiz(self, n: int, rng: np.random.Generator) -> Quiz:
        pairs, side, third = self.num_pairs, math.isqrt(self.num_pairs), (self.vocab_size - 1) // 3
        firsts, seconds = (distinct(rng, n, side, low, low + third) for low in (1, 1 + third))
        values = distinct(rng, n, pairs, 1 + 2 * third, self.vocab_size)
        row, column = np.divmod(distinct(rng, n, pairs, 0, pairs), side)
        key = pick(firsts, row), pick(seconds, column)
        sources, keys = 3 * np.arange(pairs)[None] + 1, np.hstack([firsts, seconds])
        return Quiz(interleave(*key, values), np.stack(key, -1), values, sources, keys)


@dataclass(frozen=True)
class StackedMQAR(Recall):
    """A pair is one input, key * V + value, so no layer has to shift tokens. A query has value 0.

    inputs    2:8 4:7 4 2
    targets   .   .   7 8
    """

    seq_len: int = 32
    input_layer: str = "zoology_bench.task_layers.PairEmbedding"
    binding = (Role.VALUE,)
    pretrained_reads = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.filler == "zero", "filler must be zero: a random input would be a pair.")

    def quiz(self, n: int, rng: np.random.Generator) -> Quiz:
        pairs, half = self.num_pairs, self.vocab_size // 2
        keys = self.vocab_size * distinct(rng, n, pairs, 1, half)
        values = distinct(rng, n, pairs, half, self.vocab_size)
        return Quiz(keys + values, keys[..., None], values, np.arange(pairs)[None], keys)

    def spell(self, token: int) -> str:
        key, value = divmod(token, self.vocab_size)
        return ":".join(str(part) for part in (key, value) if part) or "0"


@dataclass(frozen=True)
class MultiHop(Recall):
    """A value is the next key. The pairs of all chains are shuffled; the answer is a chain's end.

    inputs    5 3 7 2 2 9 4 5 7 0 4 0      7 > 2 > 9 and 4 > 5 > 3
    targets   . . . . . . . . 9 . 3 .
    """

    hops: int = 2

    def __post_init__(self) -> None:
        at_least(2, hops=self.hops)
        require(
            self.num_pairs % self.hops == 0,
            f"num_pairs={self.num_pairs} must be a multiple of hops={self.hops}.",
        )
        super().__post_init__()

    @property
    def asked(self) -> int:
        return self.num_pairs // self.hops

    @property
    def smallest_vocabulary(self) -> int:
        return self.num_pairs + self.asked + 1

    @property
    def chance(self) -> float:
        return 1 / (self.vocab_size - 1)

    @property
    def guessing(self) -> float:
        return 1 / self.asked  # among the values that are no key

    def load_settings(self, load: int) -> dict[str, Any]:
        return {"num_pairs": load * self.hops}

    def small_vocabulary(self, size: int) -> Tokens:
        return np.arange(size)

    def quiz(self, n: int, rng: np.random.Generator) -> Quiz:
        pairs, chains = self.num_pairs, self.asked
        tokens = distinct(rng, n, pairs + chains, 1, self.vocab_size)  # i leads to i + chains
        order = distinct(rng, n, pairs, 0, pairs)
        context = interleave(pick(tokens, order), pick(tokens, order + chains))
        starts, sources = tokens[:, :chains, None], 2 * order.argsort()[:, :chains]
        lures = {"first_hop": tokens[:, chains : 2 * chains]}
        return Quiz(context, starts, tokens[:, pairs:], sources, tokens, lures=lures)


@dataclass(frozen=True)
class AbsentMQAR(Recall):
    """A share of the queries have no pair. Their answer is "not found", the last token.

    inputs    2 8 4 7 3 0 4 0
    targets   . . . . ? . 7 .
    """

    absent: float = 0.25
    kinds = ("present", "absent")

    def __post_init__(self) -> None:
        require(0 < self.absent < 1, f"absent={self.absent} must be above 0 and below 1.")
        super().__post_init__()

    @property
    def smallest_vocabulary(self) -> int:
        return 4 * self.num_pairs + 2

    @property
    def guessing(self) -> float:
        return max(self.absent, (1 - self.absent) / self.num_pairs)

    def small_vocabulary(self, size: int) -> Tokens:
        return np.r_[super().small_vocabulary(size)[:-1], self.vocab_size - 1]

    def quiz(self, n: int, rng: np.random.Generator) -> Quiz:
        pairs, half, not_found = self.num_pairs, self.vocab_size // 2, self.vocab_size - 1
        keys, values = (
            distinct(rng, n, 2 * pairs, 1, half),
            distinct(rng, n, pairs, half, not_found),
        )
        bound, unbound = np.hsplit(keys, 2)
        absent = rng.random((n, pairs)) < self.absent
        return Quiz(
            interleave(bound, values),
            np.where(absent, unbound, bound)[..., None],
            np.where(absent, not_found, values),
            np.where(absent, IGNORE, 2 * np.arange(pairs)),
            keys,
            1 * absent,
            {"not_found": np.where(absent, IGNORE, not_found)},
        )

    def spell(self, token: int) -> str:
        return "not-found" if token == self.vocab_size - 1 else str(token)
