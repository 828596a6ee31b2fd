"""Train with Lightning, stop on validation data, and score the test data once."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from threading import Event
from typing import Any

import lightning
import torch

from zoology_bench.backbone import Backbone
from zoology_bench.tasks.base import Examples, Task
from zoology_bench.training.batches import TrainingData, draw, stream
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
from zoology_bench.training.trainer import make_trainer

CONFER_EVERY = 10  # steps between the ranks' agreements on when to save


@dataclass(frozen=True)
class Fitted:
    """There is no `test` or `exposure` if the loss stopped being finite."""

    curve: list[Point]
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
) -> Fitted:
    """Goes on from `progress`, if given. Ctrl-C and SIGTERM save, and raise KeyboardInterrupt."""
    module, data = RecallModule(model, recipe, progress), TrainingData(task, recipe, seed)
    trainer = make_trainer(settings, rank, max_steps=recipe.steps - module.start)
    monitor = Monitor(module, data, watch)
    trainer.callbacks.append(monitor)  # type: ignore[attr-defined]
    try:
        # Lightning adds handlers of its own: the monitor replaces them, and this puts back the old.
        with deferred_signals(watch.interrupt), monitor.cleanup:
            trainer.fit(module, data.batches(module.start * trainer.accumulate_grad_batches))
    except SystemExit as stop:
        if trainer.interrupted:  # Lightning turns an interrupt into a quiet exit
            raise KeyboardInterrupt from stop
        raise
    device = device_name(trainer.strategy.root_device)
    device = f"{trainer.world_size} x {device}" if trainer.world_size > 1 else device
    return Fitted(monitor.curve, monitor.test, monitor.exposure, device)


class Monitor(lightning.Callback):
    """Validates and saves every so often, and ends the run when it is solved or has diverged."""

    def __init__(self, module: RecallModule, data: TrainingData, watch: Watch) -> None:
        self.module, self.data, self.watch, self.recipe = module, data, watch, module.recipe
        self.valid = draw(data.task, "valid", self.recipe.valid_examples)
        self.losses: list[torch.Tensor] = []
        self.curve: list[Point] = []
        self.test: Score | None = None
        self.exposure: Exposure | None = None
        self.diverged = False
        self.started = self.saved = time.perf_counter()
        self.cleanup = ExitStack()

    def on_train_start(self, trainer: lightning.Trainer, _: Any) -> None:
        self.cleanup.enter_context(deferred_signals(self.watch.interrupt))
        rank, device = trainer.global_rank, self.module.device
        if progress := self.module.progress:
            own = progress["ranks"][rank % len(progress["ranks"])]
            self.curve = [Point(*point) for point in progress["curve"]]
            self.losses = [loss.to(device) for loss in own["losses"]]
            self.started -= progress["seconds"]
            trainer.precision_plugin.load_state_dict(progress["precision"])
            set_random_state(own["random"], device)
        elif rank:  # the same weights, but its own dropout
            torch.manual_seed(int(stream("rank", rank, self.data.seed).integers(2**62)))

    def on_train_batch_end(
        self, trainer: lightning.Trainer, _: Any, out: Any, __: Any, index: int
    ) -> None:
        self.losses.append(out["loss"])
        if (index + 1) % trainer.accumulate_grad_batches:
            return
        step, previous = self.module.step, self.curve[-1].step if self.curve else 0
        if step >= previous + self.recipe.validation_interval:
            self.validate(trainer)
        ending = trainer.should_stop or step >= self.recipe.steps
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
        if not self.diverged and trainer.is_global_zero:
            examples = draw(self.data.task, "test", self.recipe.test_examples)
            test = self.score(trainer, examples)
            self.test = test if math.isfinite(test.loss) else None
            batches = self.module.step * trainer.accumulate_grad_batches
            self.exposure = exposure(self.data.seen(batches), examples)

    def validate(self, trainer: lightning.Trainer) -> None:
        step = self.module.step
        valid = trainer.strategy.broadcast(
            trainer.is_global_zero and self.score(trainer, self.valid)
        )
        assert valid
        loss = float(trainer.strategy.reduce(torch.stack(self.losses).mean()))
        loss *= trainer.accumulate_grad_batches
        self.losses.clear()
        lr = self.recipe.lr * self.recipe.lr_factor(step - 1)
        seconds = round(time.perf_counter() - self.started, 2)
        self.curve.append(Point(step, loss, valid.loss, valid.recall, lr, seconds, valid.parts()))
        self.watch.on_point(self.curve[-1])
        self.diverged = not math.isfinite(loss + valid.loss)
        if self.diverged or valid.recall >= (self.recipe.stop_at or math.inf):
            trainer.should_stop = True

    def score(self, trainer: lightning.Trainer, examples: Examples) -> Score:
        with trainer.precision_plugin.forward_context():
            return score(self.module.model, examples)

    def save(self, trainer: lightning.Trainer) -> None:
        model = self.module.model
        own = {"random": random_state(self.module.device), "losses": [x.cpu() for x in self.losses]}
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
            ranks=ranks,
        )
        self.watch.on_progress(progress)
        self.saved = time.perf_counter()
