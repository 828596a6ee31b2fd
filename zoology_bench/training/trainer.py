"""`trainer.*` to a Lightning Trainer, on one device or as one rank of several."""

from collections.abc import Mapping
from typing import Any

import lightning
from lightning.pytorch.plugins.environments import LightningEnvironment

from zoology_bench.errors import require
from zoology_bench.training.machine import accelerator

# Lightning settings that would do nothing here, and the setting that does their job.
REPLACED = {
    "max_epochs": "train.steps",
    "min_epochs": "train.steps",
    "min_steps": "train.stop_at",
    "limit_train_batches": "train.steps",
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


def make_trainer(settings: Mapping[str, Any], rank: int = 0, **ours: Any) -> lightning.Trainer:
    for key in settings.keys() & REPLACED:
        require(False, f"trainer.{key} does not apply here. Use {REPLACED[key]}.")
    require(settings.get("num_nodes", 1) == 1, "trainer.num_nodes: a run stays on one node.")
    strategy = settings.get("strategy", "auto")
    require(strategy in ("auto", "ddp"), f"trainer.strategy={strategy}: only ddp is supported.")

    def build(strategy: str) -> lightning.Trainer:
        defaults: dict[str, Any] = {
            "devices": 1,
            "max_epochs": -1,
            "logger": False,
            "enable_checkpointing": False,
            "enable_progress_bar": False,
            "enable_model_summary": False,
            "plugins": [Rank(rank)],
        }
        fixed: dict[str, Any] = {"accelerator": accelerator(settings), "strategy": strategy}
        return lightning.Trainer(**defaults | ours | dict(settings) | fixed)

    trainer = build("auto")
    return build("ddp_find_unused_parameters_true") if trainer.world_size > 1 else trainer
