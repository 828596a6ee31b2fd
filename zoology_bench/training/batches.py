"""Examples to tensors. Held-out data depends on the task alone, a batch on the seed and step."""

from collections.abc import Iterator
from itertools import count, islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from zoology_bench.tasks.base import IGNORE, Examples, Task
from zoology_bench.training.recipe import Recipe

# Each use of randomness has a stream of its own, so no seed can replay the test set.
STREAMS = {"train": 1, "valid": 2, "test": 3, "fresh": 4, "shuffle": 5}
BLOCK_TOKENS = 2**17  # fresh batches are drawn this many tokens at a time


class Batch(NamedTuple):
    """`at` (batch, picks) lists the scored positions; rows with fewer have IGNORE as target."""

    inputs: Tensor
    at: Tensor
    targets: Tensor

    def rows(self, index: slice | Tensor) -> "Batch":
        return Batch(*(part[index] for part in self))


def draw(task: Task, split: str, n: int) -> Examples:
    sample = task.sample if split == "train" else getattr(task, "sample_held_out", task.sample)
    return sample(n, np.random.default_rng([STREAMS[split]]))


def pack(examples: Examples) -> Batch:
    unscored = examples.targets == IGNORE
    picks = max(1, (~unscored).sum(1).max())
    at = np.argsort(unscored, axis=1, kind="stable")[:, :picks]
    parts = examples.inputs, at, np.take_along_axis(examples.targets, at, 1)
    return Batch(*(torch.from_numpy(np.array(part, np.int64, order="C")) for part in parts))


def training_batches(task: Task, recipe: Recipe, seed: int, start: int = 0) -> Iterator[Batch]:
    """An endless stream from batch number `start`: fresh, or shuffled epochs of a fixed set."""
    size = recipe.batch_size
    rows = recipe.examples or size * max(1, BLOCK_TOKENS // (size * task.seq_len))
    fixed = pack(draw(task, "train", rows)) if recipe.examples else None
    offsets = range(0, rows, size)
    first_block, skip = divmod(start, len(offsets))
    for block in count(first_block):
        rng = np.random.default_rng([STREAMS["shuffle" if fixed else "fresh"], block, seed])
        data = fixed or pack(task.sample(rows, rng))
        order = torch.from_numpy(rng.permutation(rows)) if fixed else None
        for offset in islice(offsets, skip, None):
            window = slice(offset, offset + size)
            yield data.rows(window if order is None else order[window])
        skip = 0
