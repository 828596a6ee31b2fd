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

from zoology_bench.errors import InputError, one_line
from zoology_bench.runs.record import NESTED, Record, RunFolder, atomic
from zoology_bench.runs.schema import Config, without

log = logging.getLogger(__name__)

FINISH_SECONDS = 60  # then the rest is left for `upload`


def import_wandb() -> ModuleType:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # its own crash reports go online
    os.environ.setdefault("WANDB_SILENT", "true")
    import wandb

    return wandb


def require_login(otherwise: str = "") -> None:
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
        **logger,
        **details,
        dir=folder,
        id=stored.read_text(),
        resume="allow" if logger["mode"] == "online" else None,
        reinit="create_new",
        settings=wandb.Settings(**quiet, finish_timeout=FINISH_SECONDS),
    )


class Mirror:
    run: Any = None

    def start(
        self, config: Config, folder: RunFolder, record: Record, curve: Sequence[Record]
    ) -> None:
        if config["logger"]["mode"] == "disabled":
            return
        name = "{model}-d{d_model}-{task}-lr{lr:g}-s{seed}".format_map(record)
        columns = {key: value for key, value in record.items() if value is not None or "." in key}
        columns = without(columns, *NESTED)
        with guarded():
            self.run = open_run(
                config["logger"],
                folder.path,
                group=config["sweep"],
                job_type="train",
                name=name,
                config=columns,
            )
        for row in curve:
            self.log(row)

    def log(self, row: Record) -> None:
        run, self.run = self.run, None  # one failure ends it
        if run:
            with guarded():
                run.log(without(row, "step"), step=row["step"], commit=True)
                self.run = run

    def finish(self, record: Record | None) -> None:
        """`record` is None for a run that was interrupted."""
        if self.run:
            with guarded():
                results = {k: v for k, v in (record or {}).items() if "." not in k}
                self.run.summary.update(without(results, *NESTED))
                self.run.finish(exit_code=int(not record or record["status"] == "failed"))


@contextmanager
def guarded() -> Iterator[None]:
    try:
        yield
    except Exception:
        log.exception("W&B failed; the work goes on without it.")
        with suppress(Exception):
            import_wandb().teardown()  # or a dead service would fail this worker's later runs too
