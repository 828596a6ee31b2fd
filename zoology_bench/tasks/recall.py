"""The layout that MQAR and its variants share: a context of bindings, then queries in filler."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np

from zoology_bench.errors import at_least, require
from zoology_bench.tasks.base import Stage, Task
from zoology_bench.tasks.examples import IGNORE, Examples, Role, Tokens
from zoology_bench.tasks.sampling import avoiding, place, weighted_distinct
from zoology_bench.tasks.stages import (
    FIRST_LOAD,
    doublings,
    keys_and_values,
    loads,
    vocabularies,
    vocabulary_stage,
)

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
class Recall(Task):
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
    load_setting = "num_pairs"
    pretrained_reads: ClassVar[Literal["ids"] | None] = "ids"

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
    def shortest(self) -> int:
        """The length of a row that has no filler between its queries' slots."""
        return len(self.binding) * (self.repeats * self.bindings + self.asked)

    @property
    def chance(self) -> float:
        return 1 / (self.vocab_size - self.vocab_size // 2)

    @property
    def guessing(self) -> float:
        # No answer is ever shown, so earlier guesses rule nothing out.
        return 1 / self.num_pairs

    def quiz(self, n: int, rng: np.random.Generator) -> Quiz:
        raise NotImplementedError

    def load_settings(self, load: int) -> dict[str, Any]:
        """The settings at which a query has about `load` values to choose from."""
        return {"num_pairs": load}

    def small_vocabulary(self, size: int) -> Tokens:
        """The ids that the tokens of a vocabulary of `size` stand for."""
        return keys_and_values(size, self.vocab_size)

    def stages(self) -> list[Stage]:
        """First the vocabulary grows, then the number of pairs, and then the length."""
        tasks = list(dict.fromkeys(map(self._at_load, loads(self.num_pairs))))
        tasks += [replace(self, seq_len=n) for n in doublings(2 * self.shortest, self.seq_len)]
        easier = [task for task in tasks if task != self]
        named = [Stage(f"{t.num_pairs} pairs in {t.seq_len} tokens", t) for t in easier]
        return [*self.vocabulary_stages(), *named]

    def vocabulary_stages(self) -> list[Stage]:
        first = self._at_load(FIRST_LOAD)
        sizes = vocabularies(first.smallest_vocabulary, self.vocab_size)
        return [
            vocabulary_stage(replace(first, vocab_size=len(tokens)), tokens, self.vocab_size)
            for tokens in map(self.small_vocabulary, sizes)
            if tokens.max() < self.vocab_size  # a size just below the whole may split unevenly
        ]

    def _at_load(self, load: int) -> Self:
        """In the shortest row, and never with more pairs than it has itself."""
        settings = self.load_settings(load)
        task = replace(self, **settings) if settings["num_pairs"] < self.num_pairs else self
        return replace(task, seq_len=task.shortest)

    def __post_init__(self) -> None:
        at_least(1, num_pairs=self.num_pairs, repeats=self.repeats)
        width, pairs = len(self.binding), f"num_pairs={self.num_pairs}"
        require(width != 2 or self.seq_len % 2 == 0, f"seq_len={self.seq_len} must be even.")
        shown = f"{pairs} with repeats={self.repeats}" if self.repeats > 1 else pairs
        require(
            self.seq_len >= self.shortest,
            f"{shown} needs seq_len of at least {self.shortest}, not {self.seq_len}.",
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
