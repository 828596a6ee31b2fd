"""One planned run to its record."""

import logging
import time
from collections.abc import Callable
from functools import partial

from zoology_bench.checks.model import check_trained
from zoology_bench.codegraph.importing import make_importable
from zoology_bench.config.nested import Config
from zoology_bench.errors import FAILURES, one_line, require
from zoology_bench.files import unless_disk_fails, write_json
from zoology_bench.records.columns import add_model, add_results, add_task, new_record
from zoology_bench.records.fingerprint import (
    code_fingerprint,
    model_code_fingerprint,
    run_fingerprint,
)
from zoology_bench.records.folder import RunFolder
from zoology_bench.records.record import Record
from zoology_bench.runs.continuing import add_parent
from zoology_bench.runs.training import Training
from zoology_bench.runs.tuning import OnTrial, tune
from zoology_bench.runs.wandb import WandbRun
from zoology_bench.training.batches import trained_on
from zoology_bench.training.fit import Control
from zoology_bench.training.logs import captured_logs
from zoology_bench.training.outcome import Point
from zoology_bench.training.recipe import TUNE, Recipe
from zoology_bench.training.resume import read_progress
from zoology_bench.training.weights import save_model

log = logging.getLogger(__name__)


def execute(
    folder: RunFolder,
    on_point: Callable[[Point], None] = lambda _: None,
    on_trial: OnTrial = lambda *_: None,
    gpu: int | None = None,
) -> Record:
    """Runs the folder's config.yaml. A failure is a record too, with its traceback in the log."""
    with folder.lock(), captured_logs(folder.log):
        if kept := folder.kept_result():  # another process got here first
            return kept
        folder.result.unlink(missing_ok=True)
        config, started = folder.read_config(), time.perf_counter()
        record, wandb = new_record(config, folder.fingerprint), WandbRun()
        curve: list[dict[str, float]] = []

        def observe(point: Point) -> None:
            curve.append(point.row())
            with unless_disk_fails(folder.metrics):
                folder.write_curve(curve)
            log.info("%s", point)
            wandb.log(point.row())
            on_point(point)

        check = partial(check_trained, causal=record.causal)
        control = Control(observe, check, folder.resume, config["save_every"])
        try:
            _add_origins(record, config)
            training = Training(config, folder, gpu)
            if config["train"]["lr"] == TUNE:
                record.add(choice := tune(training, control, on_trial))
                training, started = training.at_rate(choice["lr"]), time.perf_counter()
            if progress := read_progress(folder.resume):
                curve += [Point(*point).row() for point in progress["curve"]]
                started -= progress["seconds"]
            task, model = training.task_and_model
            add_task(record, task)
            add_model(record, model, task)
            record.trained_on = trained_on(task, Recipe(**config["train"]))
            wandb.start(config, folder, record, curve)
            fitted, record.backend = training.run(control)
            folder.write_curve(curve)
            save_model(model, folder.checkpoint)
            add_results(record, fitted)
        except KeyboardInterrupt:
            wandb.finish(None)
            raise
        except FAILURES as error:
            log.exception("The run failed.")
            record.status, record.error = "failed", one_line(error)
        record.wall_seconds = round(time.perf_counter() - started, 2)
        wandb.finish(record)
        write_json(folder.result, record.flat())
        folder.tidy()
        if control.interrupt.is_set():  # it came too late to stop this run, but not the next
            raise KeyboardInterrupt
        return record


def _add_origins(record: Record, config: Config) -> None:
    """The code and the weights that it comes from, which must be those that were planned."""
    make_importable(config["config_dirs"])
    add_parent(record, config)
    require(
        run_fingerprint(config) == record.fingerprint,
        "The code, the data or config.yaml changed after this run was planned. "
        "Give the command again.",
    )
    record.code, record.model_code = code_fingerprint(config), model_code_fingerprint(config)
