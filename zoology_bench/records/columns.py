"""Filling in a record: from a run's config, its task and model, its training and its scores."""

from importlib import metadata
from typing import TYPE_CHECKING

import torch

from zoology_bench.backbone import Backbone
from zoology_bench.config.nested import Config, flatten, without
from zoology_bench.records.fingerprint import data_fingerprint, versions
from zoology_bench.records.record import (
    FORMAT,
    Record,
    Scores,
    StageBegun,
    flat_settings,
)
from zoology_bench.tasks.base import Task
from zoology_bench.tasks.bigrams import HITS
from zoology_bench.tasks.ladder import LOAD
from zoology_bench.training.capacity import capacity
from zoology_bench.training.outcome import capacity_growth, judge
from zoology_bench.training.recipe import TUNE
from zoology_bench.training.scoring import Score

if TYPE_CHECKING:
    from zoology_bench.training.fit import Fitted

# Columns that every record has, if only as null.
ALWAYS = (
    *("outcome", "error", "valid_recall", "valid_loss", "test_recall", "test_loss"),
    *("steps", "wall_seconds", "state_bytes", "device", "backend"),
)


def new_record(config: Config, fingerprint: str) -> Record:
    """What is known without running any of the user's code. It counts as failed until it ends."""
    settings: Config = flat_settings(config) | dict.fromkeys(ALWAYS)
    settings |= {f"{name}_version": version for name, version in versions().items()}
    if settings["lr"] == TUNE:
        settings["lr"] = None
    return Record(
        format=FORMAT,
        status="failed",
        fingerprint=fingerprint,
        threads=torch.get_num_threads(),
        version=metadata.version("zoology-bench"),
        **settings,
    )


def add_task(scores: Scores, task: Task) -> None:
    """The levels that recall is read against, and what the task says of its data."""
    levels = (task.chance, task.guessing, task.ceiling)
    scores.chance, scores.guessing, scores.ceiling = (x if x is None else float(x) for x in levels)
    scores.criterion, scores.load_setting = task.criterion, task.load_setting
    scores.add(task.statistics)
    if task.sources:
        scores.splits = dict(task.sources)
    if data := data_fingerprint(task):
        scores.add({"task.data": data})


def add_model(record: Record, model: Backbone, task: Task) -> None:
    """Its layers and its sizes."""
    record.layers = " > ".join(layer.name for layer in model.layers)
    record.params_total, record.params_non_embedding = model.count_parameters()
    record.state_bytes = model.state_bytes(task.seq_len)


def add_scores(scores: Scores, test: Score, *, stalled: bool = False) -> None:
    """A stalled run has no capacity: it never learned the task, so its memory was not measured."""
    scores.test_recall, scores.test_loss = test.recall, test.loss
    scores.test_class_recall, scores.slices = test.class_recall, test.slices
    scores.add(test.counts)
    if scores.criterion == "capacity":
        held = (None, None) if stalled else capacity(test.slices[LOAD])
        scores.capacity, scores.capacity_at_least = held
    if (hits := test.slices.get(HITS)) and hits["value"]:
        loss, n = (dict(zip(hits["value"], hits[key], strict=True)) for key in ("loss", "n"))
        scores.test_loss_hits, scores.test_loss_rest = loss.get("hits"), loss.get("rest")
        scores.hit_share = n.get("hits", 0) / sum(n.values())


def add_results(record: Record, fitted: Fitted) -> None:
    """How the training went, and how it ended."""
    curve, last, curriculum = fitted.curve, fitted.curve[-1], fitted.curriculum
    record.steps, record.device = last.step, fitted.device
    if last.step < curriculum.recipe.steps and not last.ends(curriculum.recipe):
        record.cut_short = True
    if len(curriculum.stages) > 1:
        record.stages_offered = len(curriculum.stages)
        record.stages = [
            StageBegun(stage=stage + 1, name=curriculum.stages[stage].name, step=at, earned=earned)
            for stage, at, earned in curriculum.entries
        ]
    if fitted.test is None or fitted.exposure is None:
        record.status = "diverged"
        return
    stalled, earlier = curriculum.has_stalled(last.valid_recall), record.earlier_steps
    if fitted.train_recall is not None:
        record.train_recall = fitted.train_recall
    record.outcome = judge(
        curve, curriculum.recipe, record.criterion, stalled, earlier, fitted.train_recall
    )
    record.valid_recall, record.valid_loss = last.valid_recall, last.valid_loss
    add_scores(record, fitted.test, stalled=record.outcome == "stalled")
    if record.criterion == "capacity":
        growing = record.outcome not in ("stalled", "solved")
        record.capacity_growth = capacity_growth(curve, earlier) if growing else None
    if not record.init_from:
        record.test_overlap, record.unseen_facts = fitted.exposure
        if record.ceiling:
            record.ceiling -= fitted.exposure.unseen * (1 - (record.chance or 0))
    elif fitted.exposure.unseen:  # the earlier run may have seen those facts
        record.ceiling = None
    record.status = "finished"


def evaluation(settings: Config, task: Task, test: Score, *, stalled: bool = False) -> Scores:
    """The scores of `evaluate`, with the task's settings."""
    scores = Scores(format=FORMAT, **flatten(without(settings, "name"), "task."))
    add_task(scores, task)
    add_scores(scores, test, stalled=stalled)
    return scores
