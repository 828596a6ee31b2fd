"""Training on several settings of a task at once, and testing on others (arXiv 2402.18668)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np

from zoology_bench.errors import require
from zoology_bench.tasks.base import IGNORE, Examples, Task


@dataclass(frozen=True)
class Mixture:
    """Each entry of `train` and `test` holds settings for `base`; in `train`, also a `weight`.

    Rows are padded at the end. Every test setting counts the same, however many answers it has,
    and the slice `setting` gives the recall of each.
    """

    base: Callable[..., Task]
    train: list[dict[str, Any]]
    test: list[dict[str, Any]]

    def __post_init__(self) -> None:
        require(bool(self.train and self.test), "train and test each need at least one setting.")
        require(min(self._weights) > 0, "Every weight must be above 0.")
        sizes = {task.vocab_size for task in self._train + self._test}
        require(len(sizes) == 1, "All settings must have the same vocab_size.")

    @cached_property
    def _train(self) -> list[Task]:
        return [self.base(**{k: v for k, v in s.items() if k != "weight"}) for s in self.train]

    @cached_property
    def _test(self) -> list[Task]:
        return [self.base(**settings) for settings in self.test]

    @property
    def _weights(self) -> list[float]:
        return [settings.get("weight", 1) for settings in self.train]

    @property
    def vocab_size(self) -> int:
        return self._train[0].vocab_size

    @property
    def seq_len(self) -> int:
        return max(task.seq_len for task in self._train + self._test)

    @property
    def chance(self) -> float:
        return fmean(task.chance for task in self._test)

    @property
    def guessing(self) -> float:
        return fmean(task.guessing for task in self._test)

    def sample(self, n: int, rng: np.random.Generator) -> Examples:
        shares = np.divide(self._weights, sum(self._weights))
        return _gather(self._train, rng.choice(len(shares), n, p=shares), rng)

    def sample_held_out(self, n: int, rng: np.random.Generator) -> Examples:
        require(n >= len(self.test), f"{n} examples cannot cover {len(self.test)} test settings.")
        return _gather(self._test, np.arange(n) % len(self.test), rng)


def _gather(tasks: Sequence[Task], setting: np.ndarray, rng: np.random.Generator) -> Examples:
    shape = len(setting), max(task.seq_len for task in tasks)
    inputs, targets = np.zeros(shape, np.int64), np.full(shape, IGNORE)
    slices = {"setting": np.broadcast_to(setting[:, None], shape)}
    weights = np.zeros(len(setting))
    for index in np.unique(setting):
        rows = setting == index
        part, place = tasks[index].sample(rows.sum(), rng), (rows, slice(tasks[index].seq_len))
        inputs[place], targets[place] = part.inputs, part.targets
        weights[rows] = 1 / (part.targets != IGNORE).sum()
        for name, facts in part.slices.items():
            slices.setdefault(name, np.zeros(shape, facts.dtype))[place] = facts
    return Examples(inputs, targets, slices, weights)
