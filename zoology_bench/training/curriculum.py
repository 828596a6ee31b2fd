"""Which stage of a task each step trains on. One rule serves every architecture.

Half of the batches come from the newest stage, and half revise earlier ones. Training moves up
when it gets the newest stage mostly right, and when a deadline comes whether it does or not.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, TypedDict

import torch
from torch import Tensor

from zoology_bench.errors import FAILURES, InputError, one_line, require
from zoology_bench.tasks.base import Stage, Task, as_task, as_written
from zoology_bench.tasks.examples import Examples
from zoology_bench.tasks.streams import stream
from zoology_bench.training.batches import Batch, TrainingData, fixed_rows
from zoology_bench.training.recipe import Recipe

PASS_MARK = 0.8  # the training accuracy at the newest stage that ends it
HIGHEST_PASS_MARK = 0.99
REVIEW_EVERY = 10  # steps; only then is the accuracy read back from the device
REVISED = 3  # how many of the stages below the newest are mixed in
# Shares of the budget by which the whole vocabulary, and then the real setting, must begin.
VOCABULARY_BY, REAL_BY = 0.5, 0.7
# At a rate that is high enough for the climb, noise alone keeps recall from passing about 0.99.
NEARLY_SOLVED, SETTLING_RATE = 0.95, 0.25
REAL = "the task itself"


class Lesson(NamedTuple):
    """A batch, and how it is to be learned from."""

    batch: Batch
    real: bool = True  # the task's own rows, which all have one shape
    tokens: Tensor | None = None  # the ids that the softmax is over; the targets index these
    graded: Tensor | None = None  # as the targets: the answers that count towards moving up

    def padded(self, length: int, rows: int) -> Lesson:
        """Its first rows, each made that long."""
        batch = self.batch.rows(slice(rows))
        inputs = torch.nn.functional.pad(batch.inputs, (0, length - batch.inputs.shape[1]))
        graded = None if self.graded is None else self.graded[:rows]
        return self._replace(batch=batch._replace(inputs=inputs), graded=graded)


class Entry(NamedTuple):
    """The moment at which a stage began."""

    stage: int
    step: int  # the steps before it
    earned: bool  # by accuracy, and not by a deadline


BEGINNING = Entry(stage=0, step=0, earned=False)


class Saved(TypedDict):
    """A curriculum in a checkpoint."""

    entries: list[tuple[int, int, bool]]
    taken: dict[int, int]
    settled_at: float


def stages_of(task: Task, recipe: Recipe) -> list[Stage]:
    """The last is one that is scored. A fixed training set is trained on as it is."""
    wanted = recipe.curriculum == "auto" and not fixed_rows(task, recipe)
    try:
        offered = list(task.stages()) if wanted else []
    except FAILURES as error:
        raise InputError(f"task: `stages` fails with {one_line(error)}") from error
    require(all(isinstance(s, Stage) for s in offered), "task: `stages` must return Stage objects.")
    stages = [
        replace(stage, task=as_task(stage.task))
        for stage in offered
        if stage.task is not as_written(task)
    ]
    return (
        stages
        if stages and stages[-1].scored
        else [*stages, Stage(REAL, task, revise=(), scored=True)]
    )


def pass_mark(task: Task) -> float:
    """Where guessing alone scores high, a pass is half way from there to no errors."""
    guessing = task.guessing or 0.0
    return max(PASS_MARK, min((1 + guessing) / 2, HIGHEST_PASS_MARK))


class Curriculum:
    """A batch depends on the seed, on its number, and on when each stage began."""

    def __init__(self, task: Task, recipe: Recipe, seed: int, first: Entry = BEGINNING) -> None:
        self.task, self.recipe, self.seed = task, recipe, seed
        self.stages = stages_of(task, recipe)
        first_stage = min(max(first.stage, self._due(0)), len(self.stages) - 1)
        self.entries = [first._replace(stage=first_stage)]
        self.taken: Counter[int] = Counter()  # batches, from each source
        self.settled_at = math.inf
        # A source is a task that rows are drawn from: a stage's own, or one that it revises.
        sources = {_key(t): Stage(s.name, as_task(t)) for s in self.stages for t in s.revise or ()}
        sources |= {_key(stage.task): stage for stage in self.stages}
        self.sources = list(sources.values())
        self.numbers = {key: number for number, key in enumerate(sources)}
        self.data = [
            TrainingData(source.task, recipe, seed, None if source.task is task else number)
            for number, source in enumerate(self.sources)
        ]
        self.streams: dict[int, Iterator[Lesson]] = {}

    @property
    def stage(self) -> int:
        """The newest, counted from 0."""
        return self.entries[-1].stage

    @property
    def is_climbing(self) -> bool:
        """There is a stage above the newest."""
        return self.stage < len(self.stages) - 1

    def has_stalled(self, recall: float) -> bool:
        """It passed no stage, and its recall on the task itself would not pass one either."""
        passed = any(entry.earned for entry in self.entries) or recall >= pass_mark(self.task)
        return len(self.stages) > 1 and not passed

    def lesson(self) -> Lesson:
        """The run's next batch."""
        index = self.taken.total()
        task, earlier = self.stages[self.stage].task, self._revised()
        revising = bool(earlier) and index % 2 == 1
        if revising:
            task = earlier[stream("revise", index, self.seed).integers(len(earlier))]
        source = self.numbers[_key(task)]
        if source not in self.streams:
            self.streams[source] = self._lessons(source, self.taken[source])
        self.taken[source] += 1
        lesson = next(self.streams[source])
        return lesson if self.is_climbing and not revising else lesson._replace(graded=None)

    def review_is_due(self, step: int) -> bool:
        """At intervals, and at a deadline."""
        return self.is_climbing and (step % REVIEW_EVERY == 0 or self._due(step) > self.stage)

    def review(self, step: int, accuracy: float) -> None:
        """After `step` steps, given the accuracy at the newest stage since the last review."""
        earned = accuracy >= pass_mark(self.stages[self.stage].task)
        stage = max(self.stage + earned, self._due(step))
        if stage > self.stage and step < self.recipe.steps:
            self.entries.append(Entry(stage, step, earned))

    def settle(self, step: int) -> None:
        """The task is nearly solved after `step` steps. If the climb is over, the rate drops."""
        if len(self.stages) > 1 and not self.is_climbing and self.recipe.schedule == "trapezoid":
            self.settled_at = min(self.settled_at, step)

    def lr_factor(self, step: int) -> float:
        """The recipe's, but lower once the run has settled."""
        # The step that follows a validation has been given its rate already.
        ceiling = SETTLING_RATE if step > self.settled_at else 1.0
        return min(ceiling, self.recipe.lr_factor(step))

    def seen(self) -> Iterator[Examples]:
        """The rows of every batch so far."""
        for source, batches in self.taken.items():
            yield from self.data[source].seen(batches)

    def state_dict(self) -> Saved:
        """How far it has come, in plain types."""
        entries = [(entry.stage, entry.step, entry.earned) for entry in self.entries]
        return Saved(entries=entries, taken=dict(self.taken), settled_at=self.settled_at)

    def load_state_dict(self, saved: Saved) -> None:
        """Goes on from there. Call it before the first lesson."""
        self.entries = [Entry(*entry) for entry in saved["entries"]]
        self.taken, self.settled_at = Counter(saved["taken"]), saved["settled_at"]

    def _due(self, step: int) -> int:
        """The lowest stage that the deadlines allow after `step` steps."""
        if step >= int(REAL_BY * self.recipe.steps):
            return [stage.scored for stage in self.stages].index(True)
        if step >= int(VOCABULARY_BY * self.recipe.steps):
            return [stage.tokens is None for stage in self.stages].index(True)
        return 0

    def _revised(self) -> list[Task]:
        """Once the whole vocabulary is reached, no step goes back to a part of it."""
        newest = self.stages[self.stage]
        if newest.revise is not None:
            return list(newest.revise)
        below = self.stages[max(0, self.stage - REVISED) : self.stage]
        return [s.task for s in below if s.tokens is None or newest.tokens is not None]

    def _lessons(self, source: int, start: int) -> Iterator[Lesson]:
        task, tokens = self.sources[source].task, self.sources[source].tokens
        ids = None if tokens is None else torch.tensor(tokens, dtype=torch.long).unique()
        for batch, answers in self.data[source].batches(start):
            batch = batch if ids is None else _among(ids, batch)
            yield Lesson(batch, task is self.task, ids, answers)


def _key(task: Task) -> int:
    return id(as_written(task))


def _among(tokens: Tensor, batch: Batch) -> Batch:
    places = torch.searchsorted(tokens, batch.targets)
    return batch._replace(targets=places.where(batch.targets >= 0, batch.targets))
