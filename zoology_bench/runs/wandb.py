"""The copy of a run in W&B. The disk is the source of truth, so no failure here costs a run."""

import logging
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from zoology_bench.config.nested import Config, without
from zoology_bench.errors import InputError, one_line
from zoology_bench.files import atomic
from zoology_bench.records.folder import RunFolder
from zoology_bench.records.record import Record

log = logging.getLogger(__name__)

FINISH_SECONDS = 60  # then the rest is left for `upload`
Row = dict[str, float]


def import_wandb() -> ModuleType:
    """Silent, and without its crash reports."""
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # its own crash reports go online
    os.environ.setdefault("WANDB_SILENT", "true")
    import wandb

    return wandb


def require_login(otherwise: str = "") -> None:
    """Raises an InputError without a valid key. `otherwise` ends its advice."""
    try:
        if not import_wandb().login(verify=True, timeout=120):
            raise InputError("no key was given")
    except Exception as error:
        raise InputError(
            f"Cannot log in to W&B ({one_line(error)}).\nRun `wandb login`{otherwise}."
        ) from error


def open_run(logger: Config, folder: Path, **details: Any) -> Any:
    """The folder's one W&B run, however often it is opened.

    Offline, W&B cannot resume, so the earlier files go. Online, it drops steps that it has.
    Either way the caller logs everything from the start.
    """
    wandb, stored = import_wandb(), folder / "wandb" / "id"
    if not stored.exists():
        with atomic(stored) as file:
            file.write(secrets.token_hex(8).encode())
    for earlier in stored.parent.glob("offline-run-*"):
        shutil.rmtree(earlier)
    quiet = {"console": "off", "x_disable_stats": True, "x_disable_meta": True, "disable_git": True}
    return wandb.init(
        **without(logger, "name", "tensorboard"),
        **details,
        dir=folder,
        id=stored.read_text(),
        resume="allow" if logger["mode"] == "online" else None,
        reinit="create_new",
        settings=wandb.Settings(**quiet, finish_timeout=FINISH_SECONDS),
    )


class WandbRun:
    """A training run in W&B. It does nothing until it is started, or after a failure."""

    run: Any = None

    def start(
        self, config: Config, folder: RunFolder, record: Record, curve: Sequence[Row]
    ) -> None:
        """Logs what is known so far."""
        logger = config["logger"]
        if logger["mode"] == "disabled":
            return
        name = f"{record.model}-d{record.d_model}-{record.task}-lr{record.lr:g}-s{record.seed}"
        known = {k: v for k, v in _results(record).items() if v is not None and k != "status"}
        with guarded():
            self.run = open_run(
                logger,
                folder.path,
                group=config["sweep"],
                job_type="train",
                name=logger["name"] or name,
                config=known | record.settings,
            )
        for row in curve:
            self.log(row)

    def log(self, row: Row) -> None:
        """One validation point."""
        run, self.run = self.run, None  # one failure ends it
        if run:
            with guarded():
                run.log(without(row, "step"), step=row["step"], commit=True)
                self.run = run

    def finish(self, record: Record | None) -> None:
        """`record` is None for a run that was interrupted."""
        if self.run:
            with guarded():
                self.run.summary.update(_results(record) if record else {})
                self.run.finish(exit_code=int(not record or record.status == "failed"))


def _results(record: Record) -> Config:
    columns = without(record.flat(), *record.settings)
    return {name: value for name, value in columns.items() if not isinstance(value, list | dict)}


@contextmanager
def guarded() -> Iterator[None]:
    """An error in W&B is logged, and goes no further."""
    try:
        yield
    except Exception:
        log.exception("W&B failed; the work goes on without it.")
        with suppress(Exception):
            import_wandb().teardown()  # or a dead service would fail this worker's later runs too
