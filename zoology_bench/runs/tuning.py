"""`train.lr=tune`: the rate is chosen once for all seeds, on a seed that is never reported.

The first run to need the rate does the trials, and the others read its choice. So a sweep needs
no second phase, on any launcher, and a trial is not a run that a report could find.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import starmap
from typing import TypedDict

from pydantic import TypeAdapter

from zoology_bench.config.build import build_task
from zoology_bench.config.nested import Config
from zoology_bench.config.schema import TUNING_SEED
from zoology_bench.files import write_json
from zoology_bench.records.fingerprint import run_fingerprint
from zoology_bench.records.folder import RunFolder
from zoology_bench.records.record import RateTried
from zoology_bench.runs.training import Training
from zoology_bench.training.fit import Control
from zoology_bench.training.outcome import Point
from zoology_bench.training.recipe import Recipe
from zoology_bench.training.resume import read_progress
from zoology_bench.training.search import search

log = logging.getLogger(__name__)

FOLDER, CHOICE = "tuning", "choice.json"
OnTrial = Callable[[float, Point], None]


class Choice(TypedDict):
    """The columns that tuning adds to a record."""

    lr: float
    tuning: list[RateTried]
    tuning_cost: float


def tune(training: Training, control: Control, on_trial: OnTrial) -> Choice:
    """The choice that an earlier run made, or else a new one."""
    config: Config = training.config | {"seed": TUNING_SEED}
    run, recipe = training.folder, Recipe(**config["train"])
    home = run.path.parent / FOLDER / f"{run.label}-{run_fingerprint(config)}"
    home.mkdir(parents=True, exist_ok=True)

    def train(rate: float, step: int) -> Point:
        resume = home / f"{rate!r}.pt"
        progress = read_progress(resume)
        curve = [Point(*point) for point in progress["curve"]] if progress else []
        if not (progress and (progress["ended"] or (curve and curve[-1].step >= step))):
            log.info("Trying the learning rate %g, up to step %s.", rate, step)
            paused = replace(
                control, on_point=partial(on_trial, rate), resume=resume, pause_at=step
            )
            curve = replace(training, config=config).at_rate(rate).run(paused)[0].curve
        return [point for point in curve if point.step <= step][-1]

    with RunFolder(home).lock():
        with suppress(FileNotFoundError, ValueError):  # a damaged choice is made again
            return TypeAdapter(Choice).validate_json((home / CHOICE).read_bytes())
        best, trials = search(recipe, build_task(config["task"]).criterion == "loss", train)
        cost = sum(point.step for point in trials.values()) / recipe.steps
        choice = Choice(lr=best, tuning=[*starmap(_tried, trials.items())], tuning_cost=cost)
        write_json(home / CHOICE, choice)
        for checkpoint in home.glob("*.pt"):
            checkpoint.unlink()
        return choice


def _tried(rate: float, point: Point) -> RateTried:
    tried = RateTried(lr=rate, steps=point.step, stage=point.stage, diverged=point.diverged)
    if not point.diverged:
        tried["valid_recall"], tried["valid_loss"] = point.valid_recall, point.valid_loss
    return tried
