"""One planned run to its record."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import metadata

import torch

from zoology_bench.backbone import Backbone
from zoology_bench.errors import one_line, require
from zoology_bench.runs.catalog import make_importable
from zoology_bench.runs.describe import (
    describe_capacity,
    describe_data,
    describe_growth,
    describe_model,
    describe_score,
    describe_stages,
    flat_settings,
)
from zoology_bench.runs.fingerprint import (
    code_fingerprint,
    model_code_fingerprint,
    run_fingerprint,
    versions,
)
from zoology_bench.runs.logs import captured_logs
from zoology_bench.runs.mirror import Mirror
from zoology_bench.runs.record import FORMAT, Record, RunFolder, write_json
from zoology_bench.runs.schema import Config
from zoology_bench.runs.tasks import describe_task
from zoology_bench.runs.training import Training, fresh, read_progress, save
from zoology_bench.runs.tuning import OnTrial, at_rate, tune
from zoology_bench.tasks.base import Task
from zoology_bench.training.batches import trained_on
from zoology_bench.training.fit import Fitted, Watch
from zoology_bench.training.outcome import Point, judge
from zoology_bench.training.recipe import TUNE, Recipe

log = logging.getLogger(__name__)

RESULTS = (
    *("status", "outcome", "error", "valid_recall", "valid_loss", "test_recall", "test_loss"),
    *("steps", "wall_seconds", "params_total", "params_non_embedding", "state_bytes"),
    *("device", "backend"),
)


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
        config, progress, started = folder.read_config(), None, time.perf_counter()
        record, mirror = bare_record(config, folder), Mirror()
        curve: list[Record] = []

        def observe(point: Point) -> None:
            curve.append(point.row())
            folder.write_curve(curve)
            log.info("%s", point)
            mirror.log(point.row())
            on_point(point)

        watch = Watch(observe, partial(save, folder.resume), config["save_every"])
        try:
            if progress := read_progress(folder.resume):
                curve += [Point(*point).row() for point in progress["curve"]]
            task, model = _build(config, record)
            training = Training(config, folder.resume, folder.log, gpu)
            if config["train"]["lr"] == TUNE:
                record |= tune(training, record.get("criterion") == "loss", watch, on_trial)
                training = replace(training, config=at_rate(config, record["lr"]))
                (task, model), started = fresh(config), time.perf_counter()
            mirror.start(config, folder, record, curve)
            fitted, record["backend"] = training.run(task, model, watch, progress)
            save(folder.checkpoint, model.state_dict())
            record |= _results(fitted, describe_task(task))
        except KeyboardInterrupt:
            mirror.finish(None)
            raise
        except (Exception, SystemExit) as error:
            log.exception("The run failed.")
            record |= {"status": "failed", "error": one_line(error)}
        earlier = progress["seconds"] if progress else 0
        record["wall_seconds"] = round(earlier + time.perf_counter() - started, 2)
        mirror.finish(record)
        write_json(folder.result, record)
        folder.tidy()
        if watch.interrupt.is_set():  # it came too late to stop this run, but not the next
            raise KeyboardInterrupt
        return record


def bare_record(config: Config, folder: RunFolder) -> Record:
    """What is known without running any of the user's code."""
    return {
        "format": FORMAT,
        **dict.fromkeys(RESULTS),
        **flat_settings(config),
        "lr": None if config["train"]["lr"] == TUNE else config["train"]["lr"],
        "fingerprint": folder.path.name.rpartition("-")[2],
        "threads": torch.get_num_threads(),
        "version": metadata.version("zoology-bench"),
        **{f"{name}_version": version for name, version in versions().items()},
    }


def _build(config: Config, record: Record) -> tuple[Task, Backbone]:
    """Fills in `record` as it goes, so that a failed run keeps what was known."""
    make_importable(config["config_dirs"])
    require(
        run_fingerprint(config) == record["fingerprint"],
        "The code, the data or config.yaml changed after this run was planned. "
        "Give the command again.",
    )
    task, model = fresh(config)
    record |= describe_data(task) | describe_task(task) | describe_model(model, task)
    record |= {"code": code_fingerprint(config), "model_code": model_code_fingerprint(config)}
    record["trained_on"] = trained_on(task, Recipe(**config["train"]))
    return task, model


def _results(fitted: Fitted, levels: Record) -> Record:
    last = fitted.curve[-1]
    ran = {"steps": last.step, "device": fitted.device} | describe_stages(fitted.curriculum)
    if fitted.test is None or fitted.exposure is None:
        return ran | {"status": "diverged"}
    lost = fitted.exposure.unseen * (1 - (levels["chance"] or 0))
    stalled = fitted.curriculum.has_stalled(last.valid_recall)
    outcome = judge(fitted.curve, fitted.curriculum.recipe, levels.get("criterion"), stalled)
    if levels.get("criterion") == "capacity":
        ran |= describe_capacity(fitted.test, outcome) | describe_growth(fitted.curve, outcome)
    return ran | {
        "status": "finished",
        "outcome": outcome,
        "valid_recall": last.valid_recall,
        "valid_loss": last.valid_loss,
        "test_overlap": fitted.exposure.overlap,
        "unseen_facts": fitted.exposure.unseen,
        "ceiling": levels["ceiling"] and levels["ceiling"] - lost,
        **describe_score(fitted.test),
    }
