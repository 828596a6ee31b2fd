"""Train with Lightning, stop on validation data, and score the test data once."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from threading import Event
from typing import Any

import lightning

from zoology_bench.backbone import Backbone
from zoology_bench.errors import require
from zoology_bench.tasks.examples import Examples
from zoology_bench.training.curriculum import Curriculum
from zoology_bench.training.exposure import Exposure, exposure
from zoology_bench.training.machine import device_name
from zoology_bench.training.mixer_state import preserved
from zoology_bench.training.module import RecallModule
from zoology_bench.training.outcome import Point
from zoology_bench.training.resume import OPTIONAL
from zoology_bench.training.scoring import Score
from zoology_bench.training.stopping import deferred_signals, exit_on_second_signal
from zoology_bench.training.testing import score_test, training_recall

CONFER_EVERY = 10  # steps between the ranks' agreements on when to save


@dataclass(frozen=True)
class Fitted:
    """There is no `test` or `exposure` after a pause, or if the loss stopped being finite."""

    curve: list[Point]
    curriculum: Curriculum
    test: Score | None
    exposure: Exposure | None
    train_recall: float | None  # on rows of a fixed training set
    device: str


@dataclass(frozen=True)
class Control:
    """How the caller follows a run, stops it, and has it go on later."""

    on_point: Callable[[Point], None] = lambda _: None
    # Gets the final model on its device, the validation rows and the steps. It may raise.
    before_test: Callable[[Backbone, Examples, int], None] = lambda *_: None
    resume: Path | None = None  # the checkpoint: training goes on from it, and saves to it
    save_every: float = math.inf  # seconds
    pause_at: int | None = None  # it ends by this step and saves, and never sees the test data
    interrupt: Event = field(default_factory=Event)  # set by Ctrl-C and SIGTERM


def fit(
    model: Backbone, curriculum: Curriculum, trainer: lightning.Trainer, control: Control
) -> Fitted:
    """Ctrl-C and SIGTERM save, and raise KeyboardInterrupt."""
    supervisor = Supervisor(trainer, control)
    module = RecallModule(model, curriculum, control.on_point, supervisor.between_steps)
    trainer.callbacks.append(supervisor)  # type: ignore[attr-defined]
    saved = control.resume if control.resume and control.resume.exists() else None
    try:
        # Lightning adds handlers of its own: the supervisor replaces them, and this undoes both.
        with deferred_signals(control.interrupt), exit_on_second_signal(), supervisor.cleanup:
            trainer.fit(module, count(), range(1), ckpt_path=saved)
    except SystemExit as stop:
        if isinstance(stop.__context__, KeyboardInterrupt):  # Lightning made it a quiet exit
            raise KeyboardInterrupt from stop
        raise
    require(bool(module.curve), "A callback or trainer.max_time stopped it before its first step.")
    device = device_name(trainer.strategy.root_device)
    device = f"{trainer.world_size} x {device}" if trainer.world_size > 1 else device
    return Fitted(
        module.curve,
        curriculum,
        supervisor.test,
        supervisor.exposure,
        supervisor.train_recall,
        device,
    )


class Supervisor(lightning.Callback):
    """Saves every so often and on a signal. Tests at the end, while the model is on its device."""

    def __init__(self, trainer: lightning.Trainer, control: Control) -> None:
        self.trainer, self.control = trainer, control
        self.test: Score | None = None
        self.exposure: Exposure | None = None
        self.train_recall: float | None = None
        self.saved_at = time.perf_counter()
        self.cleanup = ExitStack()

    def on_fit_start(self, trainer: lightning.Trainer, module: Any) -> None:
        if trainer.ckpt_path:  # max_time may be used up: one more step brings a last validation
            trainer.should_stop = False

    def on_train_start(self, trainer: lightning.Trainer, module: Any) -> None:
        self.cleanup.enter_context(deferred_signals(self.control.interrupt))

    def on_train_batch_end(self, trainer: lightning.Trainer, *_: Any) -> None:
        if trainer.global_step >= (self.control.pause_at or trainer.max_steps):
            trainer.should_stop = True  # so that Lightning validates the last step too

    def between_steps(self) -> None:
        """The one moment at which the step, its validation and every callback have all ended."""
        trainer = self.trainer
        if trainer.world_size > 1 and trainer.global_step % CONFER_EVERY:
            return
        due = time.perf_counter() - self.saved_at >= self.control.save_every
        stop, due = trainer.strategy.broadcast((self.control.interrupt.is_set(), due))
        if stop or due:
            self._save()
        if stop:
            raise KeyboardInterrupt

    def on_train_end(self, trainer: lightning.Trainer, module: Any) -> None:
        if self.control.pause_at:
            early = trainer.global_step < self.control.pause_at
            module.ended = early or module.curve[-1].ends(module.recipe)
            self._save()
        elif not module.curve[-1].diverged and trainer.is_global_zero:
            task = module.curriculum.task
            examples = task.draw("test", module.recipe.test_examples)
            with trainer.precision_plugin.forward_context():
                self.control.before_test(module.model, module.valid, trainer.global_step)
                with preserved(module.model):  # so that `evaluate` meets the same state
                    test = score_test(module.model, task, examples)
                    self.train_recall = training_recall(module.model, module.curriculum)
            self.test = test if math.isfinite(test.loss) else None
            self.exposure = exposure(module.curriculum.seen(), examples)

    def _save(self) -> None:
        if self.control.resume:
            self.trainer.save_checkpoint(self.control.resume, storage_options=OPTIONAL)
        self.saved_at = time.perf_counter()
