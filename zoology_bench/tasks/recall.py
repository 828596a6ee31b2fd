"""The layout that MQAR and its variants share: a context of bindings, then queries in filler."""

from dataclasses import dataclass, field
from typing import ClassVar, Literal

import numpy as np

from zoology_bench.errors import at_least, require
from zoology_bench.tasks.base import IGNORE, Examples, Role, Tokens
from zoology_bench.tasks.sampling import avoiding, place, weighted_distinct

POWER = 0.01


@dataclass(frozen=True)
class Quiz:
    """`context` is (n, tokens), `queries` is (n, queries, tokens) and the rest (n, queries)."""

    context: Tokens
    queries: Tokens
    answers: Tokens
    sources: Tokens  # where in the context each query's key ends; IGNORE if it has none
    keys: Tokens  # distinct in each row: what filler must avoid
    kinds: Tokens | None = None
    lures: dict[str, Tokens] = field(default_factory=dict)


@dataclass(frozen=True)
class Recall:
    """Query slot g is drawn with weight (g + 1)^(power - 1), counted from the near or far end."""

    vocab_size: int = 8192
    seq_len: int = 64
    num_pairs: int = 4
    filler: Literal["zero", "random"] = "zero"
    distances: Literal["near", "uniform", "far"] = "near"
    power: float = POWER
    repeats: int = 1

    binding: ClassVar[tuple[Role, ...]] = (Role.KEY, Role.VALUE)  # a query's slot is as wide
    kinds: ClassVar[tuple[str, ...]] = ()
    ceiling = 1.0

    @property
    def bindings(self) -> int:
        return self.num_pairs

    @property
    def asked(self) -> int:
        return self.num_pairs

    @property
    def smallest_vocabulary(self) -> int:
        return 2 * self.num_pairs + 2

    @property
    def chance(self) -> float:
        return 1 / (self.vocab_size - self.vocab_size // 2)

    @property
    def guessing(self) -> float:
        # No answer is ever shown, so earlier guesses rule nothing out.
        return 1 / self.num_pairs

    def quiz(self, n: int, rng: np.random.Generator) -> Quiz:
        raise NotImplementedError

    def __post_init__(self) -> None:
        at_least(1, num_pairs=self.num_pairs, repeats=self.repeats)
        width, pairs = len(self.binding), f"num_pairs={self.num_pairs}"
        require(width != 2 or self.seq_len % 2 == 0, f"seq_len={self.seq_len} must be even.")
        shortest = width * (self.repeats * self.bindings + self.asked)
        shown = f"{pairs} with repeats={self.repeats}" if self.repeats > 1 else pairs
        require(
            self.seq_len >= shortest,
            f"{shown} needs seq_len of at least {shortest}, not {self.seq_len}.",
        )
        require(
            self.vocab_size >= self.smallest_vocabulary,
            f"{pairs} needs vocab_size of at least {self.smallest_vocabulary}, "
            f"not {self.vocab_size}.",
        )
        require(self.filler in ("zero", "random"), f"filler={self.filler} is not zero or random.")
        require(
            self.distances in ("near", "uniform", "far"),
            f"distances={self.distances} is not near, uniform or far.",
        )
        require(0 < self.power <= 16, f"power={self.power} must be above 0 and at most 16.")
        require(
            self.distances != "uniform" or self.power == POWER,
            f"power={self.power} has no effect with distances=uniform.",
        )

    def sample(self, n: int, rng: np.random.Generator) -> Examples:
        quiz, length, width = self.quiz(n, rng), self.seq_len, len(self.binding)
        context = self.repeats * width * self.bindings
        slots = np.arange(1, (length - context) // width + 1) ** (self.power - 1.0)
        weights = {"near": slots, "uniform": np.ones_like(slots), "far": slots[::-1]}
        start = context + width * weighted_distinct(rng, n, self.asked, weights[self.distances])

        if self.filler == "random":
            inputs = avoiding(rng, quiz.keys, length, self.vocab_size)
        else:
            inputs = np.zeros((n, length), np.int64)
        roles, rows = np.zeros((n, length), np.int8), np.arange(n)[:, None]
        inputs[:, :context] = np.tile(quiz.context, self.repeats)
        roles[:, :context] = self.binding * (context // width)
        for offset, tokens in enumerate(np.moveaxis(quiz.queries, 2, 0)):
            end = start + offset
            inputs[rows, end], roles[rows, end] = tokens, Role.QUERY

        latest = context - quiz.context.shape[1] + quiz.sources
        distance = np.where(quiz.sources == IGNORE, IGNORE, end - latest)
        slices: dict[str, Tokens] = {"distance": place(distance, end, length, np.int32)}
        if quiz.kinds is not None:
            slices["query"] = place(quiz.kinds, end, length, np.int8)
        return Examples(
            inputs,
            place(quiz.answers, end, length),
            slices,
            {"query": self.kinds} if self.kinds else {},
            roles,
            {kind: place(tokens, end, length) for kind, tokens in quiz.lures.items()},
        )
