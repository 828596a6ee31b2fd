"""`trainer.*` to a Lightning Trainer, on one device or as one rank of several."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import lightning
from lightning.pytorch.callbacks import (
    Callback,
    Checkpoint,
    GradientAccumulationScheduler,
    ProgressBar,
    StochasticWeightAveraging,
)
from lightning.pytorch.loggers import CSVLogger, Logger
from lightning.pytorch.plugins.environments import LightningEnvironment

from zoology_bench.errors import require
from zoology_bench.training.machine import accelerator
from zoology_bench.training.recipe import Recipe
from zoology_bench.training.resume import AtomicCheckpoints

# Lightning settings that would do nothing here, and the setting that does their job.
REPLACED = {
    "max_epochs": "train.steps",
    "min_epochs": "train.steps",
    "min_steps": "train.stop_at",
    "limit_train_batches": "train.steps",
    "fast_dev_run": "train.steps",
    "overfit_batches": "train.examples",
    "val_check_interval": "train.valid_every",
    "check_val_every_n_epoch": "train.valid_every",
    "limit_val_batches": "train.valid_examples",
    "limit_test_batches": "train.test_examples",
    "default_root_dir": "runs_dir",
}


class Rank(LightningEnvironment):
    """We start the ranks. Lightning would run the command again, or take Slurm's tasks for them."""

    def __init__(self, rank: int) -> None:
        super().__init__()
        self.rank = rank

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def local_rank(self) -> int:
        return self.rank

    def node_rank(self) -> int:
        return 0


def make_trainer(
    settings: Mapping[str, Any], recipe: Recipe, folder: Path | None = None, rank: int = 0
) -> lightning.Trainer:
    """The settings hold objects in place of `_target_`s. Lightning's files go to `folder`."""
    for key, instead in REPLACED.items():
        require(key not in settings, f"trainer.{key} does not apply here. Use {instead}.")
    require(settings.get("num_nodes", 1) == 1, "trainer.num_nodes: a run stays on one node.")
    strategy = settings.get("strategy", "auto")
    require(strategy in ("auto", "ddp"), f"trainer.strategy={strategy}: only ddp is supported.")
    callbacks = objects(settings, "callbacks", Callback)
    for callback in callbacks:
        require(
            not isinstance(callback, StochasticWeightAveraging | GradientAccumulationScheduler),
            f"trainer.callbacks: {type(callback).__name__} goes by epochs, and a run has one.",
        )
    if settings.get("logger") is True or (callbacks and settings.get("logger") is None):
        loggers = [CSVLogger(folder or ".")]  # such as LearningRateMonitor need one
    else:
        loggers = objects(settings, "logger", Logger)
    accumulated = settings.get("accumulate_grad_batches", 1)
    require(accumulated >= 1, "trainer.accumulate_grad_batches must be at least 1.")
    defaults = {
        "devices": 1,
        "max_epochs": -1,
        "max_steps": recipe.steps,
        "val_check_interval": recipe.validation_interval * accumulated,
        "check_val_every_n_epoch": None,
        "num_sanity_val_steps": 0,
        "inference_mode": False,  # a mixer may keep a tensor from validation, and train with it
        "deterministic": False,  # these two are global, and must not outlive an earlier run
        "benchmark": False,
        "default_root_dir": folder,
        "enable_checkpointing": any(isinstance(c, Checkpoint) for c in callbacks),
        "enable_progress_bar": any(isinstance(c, ProgressBar) for c in callbacks),
        "enable_model_summary": False,
    }

    def build(strategy: str) -> lightning.Trainer:
        ours: dict[str, Any] = {
            "accelerator": accelerator(settings),
            "strategy": strategy,
            "callbacks": list(callbacks),
            "logger": loggers or False,
            "plugins": [Rank(rank), AtomicCheckpoints(), *objects(settings, "plugins", object)],
        }
        return lightning.Trainer(**defaults | dict(settings) | ours)

    trainer = build("auto")
    return build("ddp_find_unused_parameters_true") if trainer.world_size > 1 else trainer


def objects(settings: Mapping[str, Any], key: str, kind: type) -> list[Any]:
    """A setting that may be one object, a list of them, or a dict of them by any names."""
    given = settings.get(key) or []
    if given is True:  # Lightning's word for its default
        return []
    given = list(given.values()) if isinstance(given, dict) else given
    found = [x for x in (given if isinstance(given, list) else [given]) if x is not None]
    for item in found:
        require(
            isinstance(item, kind),
            f"trainer.{key}: {item!r} is not a Lightning {kind.__name__}. Give its `_target_`.",
        )
    return found
