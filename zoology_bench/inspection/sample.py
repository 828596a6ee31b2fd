"""The validation answers that a run is inspected on. Their number bounds time and memory."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from zoology_bench.backbone import Backbone
from zoology_bench.errors import require, unknown
from zoology_bench.tasks.examples import IGNORE, Examples, Role
from zoology_bench.training.scoring import BATCH_TOKENS

MAX_TOKENS, MAX_ANSWERS = 2**16, 2**14
# Products of the tokens with the parameters, and of the answers with the stream's parts, the
# vocabulary and the length.
MAX_WORK, MAX_KEPT, MAX_LOGITS, MAX_WEIGHTS = 2**36, 2**26, 2**27, 2**25


@dataclass(frozen=True)
class Batch:
    """Some rows of a sample, on its device."""

    inputs: Tensor
    scored: Tensor
    real: Tensor  # not padding

    def pick(self, x: Tensor) -> Tensor:
        return x[self.scored]


@dataclass(frozen=True)
class Sample:
    """The rows and answers that are inspected."""

    examples: Examples
    device: torch.device
    available: int  # answers, before they were thinned

    @cached_property
    def places(self) -> np.ndarray:
        """(answers, 2): each one's row and position."""
        return np.argwhere(self.examples.targets != IGNORE)

    @cached_property
    def due(self) -> Tensor:
        return self._tensor(self.examples.targets[tuple(self.places.T)]).long()

    @property
    def batch_size(self) -> int:
        """That of `score`, so that a random mixer tosses the same coins in both."""
        return max(1, BATCH_TOKENS // self.examples.inputs.shape[1])

    def batches(self) -> Iterator[Batch]:
        for start in range(0, len(self.examples.inputs), self.batch_size):
            rows = self.examples.rows(slice(start, start + self.batch_size))
            real = (
                np.ones_like(rows.inputs, bool)
                if rows.roles is None
                else rows.roles != Role.PADDING
            )
            scored = rows.targets != IGNORE
            yield Batch(
                self._tensor(rows.inputs).long(), *map(self._tensor, (scored, real | scored))
            )

    def find(self, row: int, position: int | None) -> list[int]:
        """The answers in a row, or the one at a position. Both count from 1."""
        rows = len(self.examples.inputs)
        require(1 <= row <= rows, f"--row must be from 1 to {rows}. --rows inspects more.")
        answers = np.nonzero(self.places[:, 0] == row - 1)[0].tolist()
        require(bool(answers), f"Row {row} has no answer among those inspected.")
        at = {int(self.places[answer, 1]) + 1: answer for answer in answers}
        listed = ", ".join(map(str, [*at][:20])) + (", ..." if len(at) > 20 else "")
        require(position in (None, *at), f"Row {row} has its answers at positions {listed}.")
        return answers if position is None else [at[position]]

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(np.ascontiguousarray(array), device=self.device)


def affordable_rows(model: Backbone, length: int) -> int:
    """How many rows are quick to inspect at this size."""
    tokens = min(MAX_TOKENS, max(BATCH_TOKENS, MAX_WORK // model.count_parameters()[1]))
    return max(1, tokens // length)


def choose(model: Backbone, valid: Examples, rows: int | None, part: str | None) -> Sample:
    """The first rows, with only the answers in `part`, and of too many a seeded choice."""
    examples = valid.rows(slice(rows or affordable_rows(model, valid.inputs.shape[1])))
    scored = examples.targets != IGNORE
    if part is not None:
        known = {
            f"{name}/{label}": (name, value)
            for name, labels in examples.labels.items()
            for value, label in enumerate(labels)
        }
        if part not in known:
            raise unknown("part", part, known)
        scored &= examples.slices[known[part][0]] == known[part][1]
    require(
        bool(scored.any()), f"The first {len(scored)} validation rows have no answer to inspect."
    )
    vocabulary, width = model.head.shape
    most = min(
        MAX_ANSWERS,
        MAX_KEPT // (width * (len(model.layers) + 3)),
        MAX_LOGITS // vocabulary,
        MAX_WEIGHTS // scored.shape[1],
    )
    kept = np.zeros_like(scored)
    kept.flat[np.random.default_rng(0).permutation(np.flatnonzero(scored))[: max(1, most)]] = True
    targets = np.where(kept, examples.targets, IGNORE)
    return Sample(
        replace(examples, targets=targets, probes={}, weights=None),
        model.head.device,
        int(scored.sum()),
    )
