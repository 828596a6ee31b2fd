"""Examples to tensors. Held-out data depends on the task alone, a batch on the seed and step."""

from collections.abc import Iterator
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from zoology_bench.tasks.base import IGNORE, Examples, Task, sample_held_out
from zoology_bench.training.recipe import Recipe

# Each use of randomness has a stream of its own, so no seed can replay the test set.
USES = ("train", "valid", "test", "fresh", "shuffle", "rank", "stage", "revise")
STREAMS = {use: number for number, use in enumerate(USES, 1)}
BLOCK_TOKENS = 2**17  # fresh batches are drawn this many tokens at a time
STAGE_BLOCK = 16  # batches; a stage may be over after a few


class Batch(NamedTuple):
    """`at` (batch, picks) lists the scored positions; rows with fewer have IGNORE as target."""

    inputs: Tensor
    at: Tensor
    targets: Tensor

    def rows(self, index: slice | Tensor) -> "Batch":
        return Batch(*(part[index] for part in self))


def draw(task: Task, split: str, n: int, rng: np.random.Generator | None = None) -> Examples:
    """Stored splits give at most `n` rows. A task that states their sizes is tested on all."""
    if stored := getattr(task, "split", None):
        return stored(split, None if split == "test" and hasattr(task, "sizes") else n)
    rng = rng or stream(split)
    return task.sample(n, rng) if split == "train" else sample_held_out(task, n, rng)


def stream(name: str, *place: int) -> np.random.Generator:
    return np.random.default_rng([STREAMS[name], *place])


def pack(examples: Examples) -> Batch:
    unscored = examples.targets == IGNORE
    picks = max(1, (~unscored).sum(1).max())
    at = np.argsort(unscored, axis=1, kind="stable")[:, :picks]
    parts = examples.inputs, at, np.take_along_axis(examples.targets, at, 1)
    return Batch(*(torch.from_numpy(np.array(part, np.int64, order="C")) for part in parts))


def trained_on(task: Task, recipe: Recipe) -> str:
    return recipe.loss or getattr(task, "loss", "answers")


def fixed_rows(task: Task, recipe: Recipe) -> int | None:
    """The size of the training set, unless every batch is fresh."""
    sizes = getattr(task, "sizes", {}).get("train"), recipe.examples
    return min(filter(None, sizes), default=None)


class TrainingData:
    """An endless series of blocks: fresh ones, or a fixed set in a new order each time."""

    def __init__(self, task: Task, recipe: Recipe, seed: int) -> None:
        self.task, self.seed = task, seed
        self.size = recipe.batch_rows(task.sample(1, stream("train")).inputs.shape[1])
        self.next_token = trained_on(task, recipe) == "next_token"
        fixed = fixed_rows(task, recipe)
        self.fixed = draw(task, "train", fixed) if fixed else None
        fresh = self.size * max(1, BLOCK_TOKENS // (self.size * task.seq_len))
        self.rows = len(self.fixed.inputs) if self.fixed else fresh
        self.offsets = range(0, self.rows, self.size)

    def batches(self, start: int = 0) -> Iterator[Batch]:
        first, skip = divmod(start, len(self.offsets))
        fixed = self.fixed and self._pack(self.fixed)
        for examples, order in map(self._block, count(first)):
            data = fixed or self._pack(examples)
            for offset in islice(self.offsets, skip, None):
                window = slice(offset, offset + self.size)
                yield data.rows(window if order is None else torch.from_numpy(order[window]))
            skip = 0

    def seen(self, batches: int) -> Iterator[Examples]:
        """The rows of the first so many batches."""
        left = min(batches * self.size, self.rows) if self.fixed else batches * self.size
        for block, start in enumerate(range(0, left, self.rows)):
            examples, order = self._block(block)
            yield examples.rows(slice(left - start) if order is None else order[:left])

    def _block(self, block: int) -> tuple[Examples, Any]:
        if self.fixed:
            return self.fixed, stream("shuffle", block, self.seed).permutation(self.rows)
        return self.task.sample(self.rows, stream("fresh", block, self.seed)), None

    def _pack(self, examples: Examples) -> Batch:
        return pack(examples.with_next_tokens() if self.next_token else examples)


class StageData:
    """Fresh batches from one stage of a curriculum, each with which of its targets are answers."""

    def __init__(self, task: Task, recipe: Recipe, key: tuple[int, int], next_token: bool) -> None:
        self.task, self.key, self.next_token = task, key, next_token
        self.size = recipe.batch_rows(task.seq_len)

    def batches(self, start: int = 0) -> Iterator[tuple[Batch, Tensor]]:
        first, skip = divmod(start, STAGE_BLOCK)
        for examples in map(self._block, count(first)):
            data = pack(examples.with_next_tokens() if self.next_token else examples)
            answers = torch.from_numpy(examples.targets != IGNORE).gather(1, data.at)
            for offset in range(skip * self.size, len(answers), self.size):
                window = slice(offset, offset + self.size)
                yield data.rows(window), answers[window]
            skip = 0

    def seen(self, batches: int) -> Iterator[Examples]:
        """The rows of the first so many batches."""
        for block, start in enumerate(range(0, batches, STAGE_BLOCK)):
            yield self._block(block).rows(slice((batches - start) * self.size))

    def _block(self, block: int) -> Examples:
        return self.task.sample(STAGE_BLOCK * self.size, stream("stage", block, *self.key))
