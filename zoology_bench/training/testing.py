"""The score on the test data. On a ladder, the loads that decide the capacity get more rows."""

from dataclasses import replace

import numpy as np

from zoology_bench.backbone import Backbone
from zoology_bench.tasks.base import Task
from zoology_bench.tasks.examples import IGNORE, Examples
from zoology_bench.tasks.ladder import LOAD
from zoology_bench.tasks.streams import stream
from zoology_bench.training.batches import fixed_rows
from zoology_bench.training.capacity import HELD
from zoology_bench.training.curriculum import Curriculum
from zoology_bench.training.scoring import Score, score

DOUBT = 3  # a load is in doubt if its recall is within this many standard errors of the threshold
# Further answers, for each test row: at one load, and at all of them together.
AT_ONE_LOAD, AT_ALL_LOADS = 2, 20


def score_test(model: Backbone, task: Task, examples: Examples) -> Score:
    """Recall falls slowly with the load: an error of 0.01 can move a capacity by a tenth."""
    test = score(model, examples)
    if task.criterion != "capacity":
        return test
    columns = {name: list(column) for name, column in test.slices[LOAD].items()}
    error = np.sqrt(HELD * (1 - HELD) / np.array(columns["n"]))
    doubtful = np.flatnonzero(abs(np.array(columns["recall"]) - HELD) < DOUBT * error)
    answers = len(examples.inputs) * min(AT_ONE_LOAD, AT_ALL_LOADS / max(1, len(doubtful)))
    for index in doubtful:
        load, n = columns["value"][index], columns["n"][index]
        if (rung := task.rung(load)) is None:
            continue
        rows = rung.sample(int(answers / load) + 1, stream("test", load))
        more = score(model, rows)
        columns["n"][index] = total = n + more.counts["answers"]
        for name, mean in {"recall": more.recall, "loss": more.loss}.items():
            columns[name][index] = round((columns[name][index] * n + mean * (total - n)) / total, 5)
    return replace(test, slices=test.slices | {LOAD: columns})


def training_recall(model: Backbone, curriculum: Curriculum) -> float | None:
    """On as many rows of a fixed training set as validation has. None if all rows were fresh."""
    if not fixed_rows(curriculum.task, curriculum.recipe):
        return None
    rows = next(curriculum.seen()).rows(slice(curriculum.recipe.valid_examples))
    return score(model, rows).recall if (rows.targets != IGNORE).any() else None
