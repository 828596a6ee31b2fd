"""`train.lr=tune`: the rate is chosen once for all seeds, on a seed that is never reported.

The first run to need the rate does the trials, and the others read its choice. So a sweep needs
no second phase, on any launcher, and a trial is not a run that a report could find.
"""

import json
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from zoology_bench.runs.fingerprint import run_fingerprint
from zoology_bench.runs.record import Record, RunFolder, write_json
from zoology_bench.runs.schema import TUNING_SEED, Config
from zoology_bench.runs.training import Training, fresh, read_progress, save
from zoology_bench.training.fit import Watch
from zoology_bench.training.outcome import Point
from zoology_bench.training.recipe import Recipe
from zoology_bench.training.search import Trials, search

log = logging.getLogger(__name__)

FOLDER, CHOICE = "tuning", "choice.json"
OnTrial = Callable[[float, Point], None]


def tune(training: Training, on_loss: bool, watch: Watch, on_trial: OnTrial) -> Record:
    """The columns `lr`, `tuning` and `tuning_cost` of the run's record."""
    config: Config = training.config | {"seed": TUNING_SEED}
    run = training.resume.parent
    home = run.parent / FOLDER / f"{run.name.rpartition('-')[0]}-{run_fingerprint(config)}"
    home.mkdir(parents=True, exist_ok=True)

    def train(rate: float, step: int) -> Point:
        resume, settings = home / f"{rate!r}.pt", at_rate(config, rate)
        progress = read_progress(resume)
        curve = [Point(*point) for point in progress["curve"]] if progress else []
        if not (curve and (curve[-1].step >= step or curve[-1].ends(Recipe(**settings["train"])))):
            log.info("Trying the learning rate %g, up to step %s.", rate, step)
            trial = Training(settings, resume, training.log, training.gpu, step)
            heard = replace(
                watch, on_point=partial(on_trial, rate), on_progress=partial(save, resume)
            )
            curve = trial.run(*fresh(settings), heard, progress)[0].curve
        return [point for point in curve if point.step <= step][-1]

    with RunFolder(home).lock():
        with suppress(FileNotFoundError, ValueError):  # a damaged choice is made again
            return dict(json.loads((home / CHOICE).read_bytes()))
        recipe = Recipe(**config["train"])
        choice = _describe(*search(recipe, on_loss, train), recipe)
        write_json(home / CHOICE, choice)
        for checkpoint in home.glob("*.pt"):
            checkpoint.unlink()
        return choice


def at_rate(config: Config, rate: float) -> Config:
    return config | {"train": config["train"] | {"lr": rate}}


def _describe(best: float, trials: Trials, recipe: Recipe) -> Record:
    def row(rate: float, point: Point) -> Record:
        scores = {"valid_recall": point.valid_recall, "valid_loss": point.valid_loss}
        reached = {"lr": rate, "steps": point.step, "stage": point.stage}
        return reached | {"diverged": point.diverged} | ({} if point.diverged else scores)

    return {
        "lr": best,
        "tuning": [row(*trial) for trial in trials.items()],
        "tuning_cost": sum(point.step for point in trials.values()) / recipe.steps,
    }
