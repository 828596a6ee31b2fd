"""A config's model in training: on its devices, and going on from a saved point if there is one."""

import io
import logging
import pickle
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import lightning
import torch

from zoology_bench.backbone import Backbone
from zoology_bench.errors import one_line
from zoology_bench.ops.backend import use_backend
from zoology_bench.runs.build import build_model
from zoology_bench.runs.catalog import make_importable
from zoology_bench.runs.ranks import other_ranks
from zoology_bench.runs.record import atomic
from zoology_bench.runs.schema import Config
from zoology_bench.runs.tasks import build_task
from zoology_bench.tasks.base import Task
from zoology_bench.training.fit import Fitted, Watch, fit
from zoology_bench.training.machine import accelerator
from zoology_bench.training.recipe import Recipe
from zoology_bench.training.resume import Progress
from zoology_bench.training.trainer import make_trainer

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Training:
    """A run's own training, or a trial of one learning rate."""

    config: Config
    resume: Path
    log: Path
    gpu: int | None = None
    pause_at: int | None = None

    def run(
        self, task: Task, model: Backbone, watch: Watch, progress: Progress | None
    ) -> tuple[Fitted, str]:
        """Also returns the name of the backend that did the work."""
        trainer = self.config["trainer"]
        trainer = trainer if self.gpu is None else {"devices": [self.gpu]} | trainer
        size = make_trainer(trainer).world_size
        with other_ranks(size, accelerator(trainer), self.log, partial(self._follow, trainer)):
            return self._fit(task, model, trainer, watch, progress, 0)

    def _follow(self, trainer: Config, rank: int) -> None:
        make_importable(self.config["config_dirs"])
        self._fit(*fresh(self.config), trainer, Watch(), read_progress(self.resume), rank)

    def _fit(
        self,
        task: Task,
        model: Backbone,
        trainer: Config,
        watch: Watch,
        progress: Progress | None,
        rank: int,
    ) -> tuple[Fitted, str]:
        recipe, seed = Recipe(**self.config["train"]), self.config["seed"]
        with use_backend(self.config["backend"]) as choice:
            fitted = fit(model, task, recipe, seed, trainer, watch, progress, rank, self.pause_at)
        return fitted, choice.describe()


def fresh(config: Config) -> tuple[Task, Backbone]:
    """The task, and the model as the seed starts it."""
    lightning.seed_everything(config["seed"], verbose=False)
    task = build_task(config["task"])
    return task, build_model(config["model"], task)


def read_progress(path: Path) -> Progress | None:
    if not path.exists():
        return None
    saved = io.BytesIO(path.read_bytes())  # a disk that fails to read is not damage
    try:
        progress: Progress = torch.load(saved, "cpu", weights_only=True)
    except (RuntimeError, EOFError, OSError, ValueError, pickle.UnpicklingError) as error:
        log.warning("Starting again, as %s is damaged: %s", path, one_line(error))
        return None
    log.info("Resuming after step %s.", progress["step"])
    return progress


def save(path: Path, state: Any) -> None:
    torch.save(state, buffer := io.BytesIO())  # torch's own writer hides why a write failed
    with atomic(path) as file:
        file.write(buffer.getbuffer())
