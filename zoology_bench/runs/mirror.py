"""The copy of a run in W&B. The disk is the source of truth, so no failure here costs a run."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from zoology_bench.errors import InputError, one_line
from zoology_bench.runs.record import Record, RunFolder
from zoology_bench.runs.schema import Config, without

log = logging.getLogger(__name__)


def _wandb() -> ModuleType:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # its own crash reports go online
    os.environ.setdefault("WANDB_SILENT", "true")
    import wandb

    return wandb


def require_login(logger: Config) -> None:
    if logger["mode"] != "online":
        return
    try:
        _wandb().login(verify=True, timeout=120)
    except Exception as error:
        raise InputError(
            f"logger=wandb cannot log in ({one_line(error)}).\n"
            "Run `wandb login`, or leave it out to log offline."
        ) from error


class Mirror:
    def __init__(self, config: Config, folder: RunFolder, columns: Record) -> None:
        self.run: Any = None
        if config["logger"]["mode"] == "disabled":
            return
        with self._guarded():
            wandb = _wandb()
            self.run = wandb.init(
                **config["logger"],
                dir=folder.path,
                group=config["sweep"],
                name="{model}-d{d_model}-{task}-lr{lr:g}-s{seed}".format_map(columns),
                config=columns,
                reinit="create_new",
                settings=wandb.Settings(
                    console="off", x_disable_stats=True, x_disable_meta=True, disable_git=True
                ),
            )

    def log(self, row: Record) -> None:
        if self.run:
            with self._guarded():
                self.run.log(without(row, "step"), step=row["step"], commit=True)

    def finish(self, record: Record | None) -> None:
        """`record` is None for a run that was interrupted."""
        if self.run:
            with self._guarded():
                results = {k: v for k, v in (record or {}).items() if "." not in k}
                self.run.summary.update(without(results, "slices"))
                self.run.finish(exit_code=int(not record or record["status"] == "failed"))

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            log.exception("W&B failed; the run goes on without it.")
