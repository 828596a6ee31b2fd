"""Train with Lightning, stop on validation data, and score the test data once."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import count
from threading import Event
from typing import Any

import lightning
import torch

from zoology_bench.backbone import Backbone
from zoology_bench.tasks.base import Task
from zoology_bench.tasks.ladder import LOAD
from zoology_bench.training.batches import draw, stream
from zoology_bench.training.capacity import capacity
from zoology_bench.training.curriculum import NEARLY_SOLVED, Curriculum
from zoology_bench.training.exposure import Exposure, exposure
from zoology_bench.training.machine import device_name
from zoology_bench.training.module import RecallModule
from zoology_bench.training.outcome import Point
from zoology_bench.training.recipe import Recipe
from zoology_bench.training.resume import (
    Progress,
    deferred_signals,
    random_state,
    set_random_state,
)
from zoology_bench.training.scoring import Score, score
from zoology_bench.training.testing import score_test
from zoology_bench.training.trainer import make_trainer

CONFER_EVERY = 10  # steps between the ranks' agreements on when to save


@dataclass(frozen=True)
class Fitted:
    """There is no `test` or `exposure` after a pause, or if the loss stopped being finite."""

    curve: list[Point]
    curriculum: Curriculum
    test: Score | None
    exposure: Exposure | None
    device: str


@dataclass(frozen=True)
class Watch:
    """What the caller hears of a run."""

    on_point: Callable[[Point], None] = lambda _: None
    on_progress: Callable[[Progress], None] = lambda _: None
    save_every: float = math.inf  # seconds
    interrupt: Event = field(default_factory=Event)  # set by Ctrl-C and SIGTERM


def fit(
    model: Backbone,
    task: Task,
    recipe: Recipe,
    seed: int,
    settings: Mapping[str, Any],
    watch: Watch,
    progress: Progress | None = None,
    rank: int = 0,
    pause_at: int | None = None,
) -> Fitted:
    """Goes on from `progress`, if given. Ctrl-C and SIGTERM save, and raise KeyboardInterrupt.

    With `pause_at`, it ends by that step and saves, and never sees the test data.
    """
    curriculum = Curriculum(task, recipe, seed, progress["curriculum"] if progress else None)
    module = RecallModule(model, curriculum, progress)
    trainer = make_trainer(settings, rank, max_steps=(pause_at or recipe.steps) - module.start)
    monitor = Monitor(module, watch, pause_at)
    trainer.callbacks.append(monitor)  # type: ignore[attr-defined]
    try:
        # Lightning adds handlers of its own: the monitor replaces them, and this puts back the old.
        with deferred_signals(watch.interrupt), monitor.cleanup:
            trainer.fit(module, count(module.start * trainer.accumulate_grad_batches))
    except SystemExit as stop:
        if trainer.interrupted:  # Lightning turns an interrupt into a quiet exit
            raise KeyboardInterrupt from stop
        raise
    device = device_name(trainer.strategy.root_device)
    device = f"{trainer.world_size} x {device}" if trainer.world_size > 1 else device
    return Fitted(monitor.curve, curriculum, monitor.test, monitor.exposure, device)


class Monitor(lightning.Callback):
    """Reviews, validates and saves every so often. Ends a run that is solved or has diverged."""

    def __init__(self, module: RecallModule, watch: Watch, pause_at: int | None) -> None:
        self.module, self.watch, self.pause_at = module, watch, pause_at
        self.curriculum, self.recipe = module.curriculum, module.recipe
        self.task = self.curriculum.task
        self.valid = draw(self.task, "valid", self.recipe.valid_examples)
        self.losses: list[torch.Tensor] = []
        self.curve: list[Point] = []
        self.test: Score | None = None
        self.exposure: Exposure | None = None
        self.started = self.saved = time.perf_counter()
        self.cleanup = ExitStack()

    def on_train_start(self, trainer: lightning.Trainer, _: Any) -> None:
        self.cleanup.enter_context(deferred_signals(self.watch.interrupt))
        rank, device = trainer.global_rank, self.module.device
        if progress := self.module.progress:
            own = progress["ranks"][rank % len(progress["ranks"])]
            self.curve = [Point(*point) for point in progress["curve"]]
            self.losses = [loss.to(device) for loss in own["losses"]]
            self.module.marks = [marks.to(device) for marks in own["marks"]]
            self.started -= progress["seconds"]
            trainer.precision_plugin.load_state_dict(progress["precision"])
            set_random_state(own["random"], device)
        elif rank:  # the same weights, but its own dropout
            torch.manual_seed(int(stream("rank", rank, self.curriculum.seed).integers(2**62)))

    def on_train_batch_end(
        self, trainer: lightning.Trainer, _: Any, out: Any, __: Any, index: int
    ) -> None:
        self.losses.append(out["loss"])
        if (index + 1) % trainer.accumulate_grad_batches:
            return
        step, previous = self.module.step, self.curve[-1].step if self.curve else 0
        if step >= previous + self.recipe.validation_interval:
            self.validate(trainer)
        if not trainer.should_stop and self.curriculum.review_is_due(step):
            self.review(trainer)
        ending = trainer.should_stop or step >= (self.pause_at or self.recipe.steps)
        if ending or (trainer.world_size > 1 and step % CONFER_EVERY):
            return
        due = time.perf_counter() - self.saved >= self.watch.save_every
        stop, due = trainer.strategy.broadcast((self.watch.interrupt.is_set(), due))
        if stop or due:
            self.save(trainer)
        if stop:
            raise KeyboardInterrupt

    def on_train_end(self, trainer: lightning.Trainer, _: Any) -> None:
        if self.losses:
            self.validate(trainer)
        if self.pause_at:
            self.save(trainer)
        elif not self.curve[-1].diverged and trainer.is_global_zero:
            examples = draw(self.task, "test", self.recipe.test_examples)
            with trainer.precision_plugin.forward_context():
                test = score_test(self.module.model, self.task, examples)
            self.test = test if math.isfinite(test.loss) else None
            self.exposure = exposure(self.curriculum.seen(), examples)

    def review(self, trainer: lightning.Trainer) -> None:
        """Every rank gets the same sum, and so moves up at the same step."""
        marks = sum(self.module.marks, torch.zeros(2, device=self.module.device))
        right, asked = trainer.strategy.reduce(marks, reduce_op="sum").tolist()
        self.module.marks.clear()
        self.curriculum.review(self.module.step, right / max(1, asked))

    def validate(self, trainer: lightning.Trainer) -> None:
        step = self.module.step
        with trainer.precision_plugin.forward_context():
            scored = score(self.module.model, self.valid) if trainer.is_global_zero else None
        valid = trainer.strategy.broadcast(scored)
        assert valid
        loss = float(trainer.strategy.reduce(torch.stack(self.losses).mean()))
        loss *= trainer.accumulate_grad_batches
        self.losses.clear()
        lr = self.recipe.rate * self.curriculum.lr_factor(step - 1)
        seconds = round(time.perf_counter() - self.started, 2)
        stage = self.curriculum.stage + 1 if len(self.curriculum.stages) > 1 else None
        point = Point(step, loss, valid.loss, valid.recall, lr, seconds, valid.parts(), stage)
        if getattr(self.task, "criterion", None) == "capacity":
            pairs, topped = capacity(valid.slices[LOAD])
            point = point._replace(valid_capacity=pairs, topped=topped)
        self.curve.append(point)
        self.watch.on_point(point)
        if point.reaches(NEARLY_SOLVED):
            self.curriculum.settle(step)
        if point.ends(self.recipe):
            trainer.should_stop = True

    def save(self, trainer: lightning.Trainer) -> None:
        model = self.module.model
        own = {
            "random": random_state(self.module.device),
            "losses": [loss.cpu() for loss in self.losses],
            "marks": [marks.cpu() for marks in self.module.marks],
        }
        ranks = [own] * trainer.world_size
        if trainer.world_size > 1:
            torch.distributed.all_gather_object(ranks, own)
        progress = Progress(
            step=self.module.step,
            seconds=time.perf_counter() - self.started,
            curve=[tuple(point) for point in self.curve],
            weights=model.state_dict(),
            buffers=dict(model.named_buffers()),
            optimizer=trainer.optimizers[0].state_dict(),
            precision=trainer.precision_plugin.state_dict(),
            curriculum=self.curriculum.saved(),
            ranks=ranks,
        )
        self.watch.on_progress(progress)
        self.saved = time.perf_counter()
