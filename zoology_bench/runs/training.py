"""A config's model in training: on its devices, and going on from a saved point if there is one."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import lightning
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.loggers import Logger, TensorBoardLogger
from lightning.pytorch.loggers.logger import DummyLogger

from zoology_bench.backbone import Backbone
from zoology_bench.codegraph.importing import make_importable
from zoology_bench.config.build import build_model, build_task
from zoology_bench.config.nested import Config
from zoology_bench.config.signatures import instantiated
from zoology_bench.ops.backend import use_backend
from zoology_bench.records.folder import RunFolder
from zoology_bench.runs.continuing import parent_of, starting_point
from zoology_bench.runs.distributed import other_ranks
from zoology_bench.tasks.base import Task
from zoology_bench.training.curriculum import Curriculum
from zoology_bench.training.fit import Control, Fitted, fit
from zoology_bench.training.machine import accelerator
from zoology_bench.training.recipe import Recipe
from zoology_bench.training.trainer import make_trainer, objects
from zoology_bench.training.weights import load_weights


@dataclass(frozen=True)
class Training:
    """A run's own training, or a trial of one learning rate."""

    config: Config
    folder: RunFolder
    gpu: int | None = None

    @cached_property
    def task_and_model(self) -> tuple[Task, Backbone]:
        """The task, and the model as the seed or `init_from` starts it."""
        lightning.seed_everything(self.config["seed"], verbose=False)
        task = build_task(self.config["task"])
        model = build_model(self.config["model"], task)
        if parent := parent_of(self.config):
            load_weights(model, parent.checkpoint)
        return task, model

    def at_rate(self, rate: float) -> Training:
        """The same, from the start, with that learning rate."""
        return replace(self, config=self.config | {"train": self.config["train"] | {"lr": rate}})

    def run(self, control: Control) -> tuple[Fitted, str]:
        """Also returns the name of the backend that did the work."""
        trainer = self._trainer(control, rank=0)
        # A copy, as that has no model yet: each rank builds its own.
        follow = partial(replace(self)._follow, control.resume, control.pause_at)
        device = accelerator(self.config["trainer"])
        with other_ranks(trainer.world_size, device, self.folder.log, follow):
            return self._fit(trainer, control)

    def _follow(self, resume: Path | None, pause_at: int | None, rank: int) -> None:
        make_importable(self.config["config_dirs"])
        control = Control(resume=resume, pause_at=pause_at)
        self._fit(self._trainer(control, rank), control)

    def _fit(self, trainer: lightning.Trainer, control: Control) -> tuple[Fitted, str]:
        task, model = self.task_and_model
        curriculum = Curriculum(task, Recipe(**self.config["train"]), *starting_point(self.config))
        with use_backend(self.config["backend"]) as choice:
            return fit(model, curriculum, trainer, control), choice.describe()

    def _trainer(self, control: Control, rank: int) -> lightning.Trainer:
        settings = dict(instantiated(self.config["trainer"]))
        if self.gpu is not None and settings.get("devices", 1) == 1:
            settings["devices"] = [self.gpu]
        if control.pause_at:  # a trial's curve is not the run's, and neither are its weights
            callbacks = objects(settings, "callbacks", lightning.Callback)
            settings["callbacks"] = [c for c in callbacks if not isinstance(c, Checkpoint)]
            settings |= {"logger": DummyLogger(), "enable_checkpointing": False}
        elif self.config["logger"].get("tensorboard"):
            board = TensorBoardLogger(self.folder.path, "tensorboard", "", default_hp_metric=False)
            settings["logger"] = [*objects(settings, "logger", Logger), board]
        return make_trainer(settings, Recipe(**self.config["train"]), self.folder.path, rank)
