"""Train with Lightning, stop on validation data, and score the test data once."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import lightning
import torch
from lightning.pytorch.plugins.environments import LightningEnvironment

from zoology_bench.backbone import Backbone
from zoology_bench.errors import require
from zoology_bench.tasks.base import Examples, Task
from zoology_bench.training.batches import TrainingData, draw
from zoology_bench.training.exposure import Exposure, exposure
from zoology_bench.training.machine import accelerator, device_name
from zoology_bench.training.module import RecallModule
from zoology_bench.training.outcome import Point
from zoology_bench.training.recipe import Recipe
from zoology_bench.training.scoring import Score, score

# Lightning settings that would do nothing here, and the setting that does their job.
REPLACED = {
    "max_epochs": "train.steps",
    "min_epochs": "train.steps",
    "limit_train_batches": "train.steps",
    "overfit_batches": "train.examples",
    "val_check_interval": "train.valid_every",
    "check_val_every_n_epoch": "train.valid_every",
    "limit_val_batches": "train.valid_examples",
    "limit_test_batches": "train.test_examples",
    "default_root_dir": "runs_dir",
}


@dataclass(frozen=True)
class Fitted:
    """There is no `test` or `exposure` if the loss stopped being finite."""

    curve: list[Point]
    test: Score | None
    exposure: Exposure | None
    device: str


def make_trainer(settings: Mapping[str, Any], **ours: Any) -> lightning.Trainer:
    for key in settings.keys() & REPLACED:
        require(False, f"trainer.{key} does not apply here. Use {REPLACED[key]}.")
    defaults = {
        "devices": 1,
        "max_epochs": -1,
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "plugins": [LightningEnvironment()],  # a Slurm allocation is not one distributed job
    }
    trainer = lightning.Trainer(
        **{**defaults, **ours, **settings, "accelerator": accelerator(settings)}
    )
    require(trainer.world_size == 1, "A run uses one device; a sweep spreads runs over several.")
    return trainer


def fit(
    model: Backbone,
    task: Task,
    recipe: Recipe,
    seed: int,
    settings: Mapping[str, Any],
    on_point: Callable[[Point], None],
) -> Fitted:
    data = TrainingData(task, recipe, seed)
    monitor = Monitor(model, data, recipe, on_point)
    trainer = make_trainer(settings, max_steps=recipe.steps)
    trainer.callbacks.append(monitor)  # type: ignore[attr-defined]
    try:
        trainer.fit(RecallModule(model, recipe), data.batches())
    except SystemExit as stop:
        if trainer.interrupted:  # Lightning turns Ctrl-C and SIGTERM into a quiet exit
            raise KeyboardInterrupt from stop
        raise
    device = device_name(trainer.strategy.root_device)
    return Fitted(monitor.curve, monitor.test, monitor.exposure, device)


class Monitor(lightning.Callback):
    """Validates every so often, and ends the run when it is solved or has diverged."""

    def __init__(
        self, model: Backbone, data: TrainingData, recipe: Recipe, on_point: Callable[[Point], None]
    ) -> None:
        self.model, self.data, self.recipe, self.on_point = model, data, recipe, on_point
        self.valid = draw(data.task, "valid", recipe.valid_examples)
        self.losses: list[torch.Tensor] = []
        self.curve: list[Point] = []
        self.test: Score | None = None
        self.exposure: Exposure | None = None
        self.diverged = False
        self.started = time.perf_counter()

    def on_train_batch_end(self, trainer: lightning.Trainer, _: Any, out: Any, *__: Any) -> None:
        self.losses.append(out["loss"])
        previous = self.curve[-1].step if self.curve else 0
        if trainer.global_step >= previous + self.recipe.validation_interval:
            self.validate(trainer)

    def on_train_end(self, trainer: lightning.Trainer, _: Any) -> None:
        if self.losses:
            self.validate(trainer)
        if not self.diverged:
            examples = draw(self.data.task, "test", self.recipe.test_examples)
            test = self.score(trainer, examples)
            self.test = test if math.isfinite(test.loss) else None
            batches = trainer.global_step * trainer.accumulate_grad_batches
            self.exposure = exposure(self.data.seen(batches), examples)

    def validate(self, trainer: lightning.Trainer) -> None:
        step, valid = trainer.global_step, self.score(trainer, self.valid)
        loss = torch.stack(self.losses).mean().item() * trainer.accumulate_grad_batches
        self.losses.clear()
        lr = self.recipe.lr * self.recipe.lr_factor(step - 1)
        seconds = round(time.perf_counter() - self.started, 2)
        self.curve.append(Point(step, loss, valid.loss, valid.recall, lr, seconds, valid.parts()))
        self.on_point(self.curve[-1])
        self.diverged = not math.isfinite(loss + valid.loss)
        if self.diverged or valid.recall >= (self.recipe.stop_at or math.inf):
            trainer.should_stop = True

    def score(self, trainer: lightning.Trainer, examples: Examples) -> Score:
        with trainer.precision_plugin.forward_context():
            return score(self.model, examples)
