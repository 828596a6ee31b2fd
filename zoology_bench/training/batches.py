"""Examples to tensors. Held-out data depends on the task alone, a batch on the seed and step."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from zoology_bench.tasks.base import StoredTask, Task
from zoology_bench.tasks.examples import IGNORE, Examples
from zoology_bench.tasks.streams import stream
from zoology_bench.training.recipe import Recipe

BLOCK_TOKENS = 2**17  # fresh batches are drawn this many tokens at a time
STAGE_BLOCK = 16  # batches; a stage may be over after a few


class Batch(NamedTuple):
    """`at` (batch, picks) lists the scored positions; rows with fewer have IGNORE as target."""

    inputs: Tensor
    at: Tensor
    targets: Tensor

    def rows(self, index: slice | Tensor) -> Batch:
        return Batch(*(part[index] for part in self))


def pack(examples: Examples) -> Batch:
    """The examples as one batch."""
    unscored = examples.targets == IGNORE
    picks = max(1, (~unscored).sum(1).max())
    at = np.argsort(unscored, axis=1, kind="stable")[:, :picks]
    parts = examples.inputs, at, np.take_along_axis(examples.targets, at, 1)
    return Batch(*(torch.from_numpy(np.array(part, np.int64, order="C")) for part in parts))


def trained_on(task: Task, recipe: Recipe) -> str:
    """`answers` or `next_token`."""
    return recipe.loss or task.loss


def fixed_rows(task: Task, recipe: Recipe) -> int | None:
    """The size of the training set, unless every batch is fresh."""
    stored = task.sizes.get("train") if isinstance(task, StoredTask) else None
    return min(filter(None, [stored, recipe.examples]), default=None)


class TrainingData:
    """An endless series of blocks of rows: fresh ones, or a fixed set in a new order each time.

    An easier form of the task has its number in the curriculum as `stage`.
    """

    def __init__(self, task: Task, recipe: Recipe, seed: int, stage: int | None = None) -> None:
        self.task, self.seed, self.stage = task, seed, stage
        self.next_token = trained_on(task, recipe) == "next_token"
        self.fixed: Examples | None = None
        if stage is not None:
            self.size = recipe.batch_rows(task.seq_len)
            self.rows = STAGE_BLOCK * self.size
        else:
            self.size = recipe.batch_rows(task.sample(1, stream("train")).inputs.shape[1])
            self.rows = self.size * max(1, BLOCK_TOKENS // (self.size * task.seq_len))
            if fixed := fixed_rows(task, recipe):
                self.fixed = task.draw("train", fixed)
                self.rows = len(self.fixed.inputs)
        self.offsets = range(0, self.rows, self.size)

    def batches(self, start: int = 0) -> Iterator[tuple[Batch, Tensor]]:
        """From number `start` on: each batch, and which of its targets are answers."""
        first, skip = divmod(start, len(self.offsets))
        fixed = self._pack(self.fixed) if self.fixed else None
        for examples, order in map(self._block, count(first)):
            data, answers = fixed or self._pack(examples)
            for offset in self.offsets[skip:]:
                window = slice(offset, offset + self.size)
                rows = window if order is None else torch.from_numpy(order[window])
                yield data.rows(rows), answers[rows]
            skip = 0

    def seen(self, batches: int) -> Iterator[Examples]:
        """The rows of the first so many batches."""
        left = min(batches * self.size, self.rows) if self.fixed else batches * self.size
        for block, start in enumerate(range(0, left, self.rows)):
            examples, order = self._block(block)
            yield examples.rows(slice(left - start) if order is None else order[:left])

    def _block(self, block: int) -> tuple[Examples, np.ndarray | None]:
        if self.fixed:
            return self.fixed, stream("shuffle", block, self.seed).permutation(self.rows)
        if self.stage is None:
            return self.task.sample(self.rows, stream("fresh", block, self.seed)), None
        return self.task.sample(self.rows, stream("stage", block, self.stage, self.seed)), None

    def _pack(self, examples: Examples) -> tuple[Batch, Tensor]:
        data = pack(examples.with_next_tokens() if self.next_token else examples)
        return data, torch.from_numpy(examples.targets != IGNORE).gather(1, data.at)
