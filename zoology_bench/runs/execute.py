"""One planned run to its record."""

import io
import logging
import pickle
import time
from collections.abc import Callable
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import lightning
import torch

from zoology_bench.backbone import Backbone
from zoology_bench.errors import one_line, require
from zoology_bench.ops.backend import use_backend
from zoology_bench.runs.build import build_model
from zoology_bench.runs.catalog import make_importable
from zoology_bench.runs.describe import describe_data, describe_model, describe_score, flat_settings
from zoology_bench.runs.fingerprint import (
    code_fingerprint,
    model_code_fingerprint,
    run_fingerprint,
    versions,
)
from zoology_bench.runs.logs import captured_logs
from zoology_bench.runs.mirror import Mirror
from zoology_bench.runs.ranks import other_ranks
from zoology_bench.runs.record import FORMAT, Record, RunFolder, atomic, write_json
from zoology_bench.runs.schema import Config
from zoology_bench.runs.tasks import build_task, describe_task
from zoology_bench.tasks.base import Task
from zoology_bench.training.batches import trained_on
from zoology_bench.training.fit import Fitted, Watch, fit
from zoology_bench.training.machine import accelerator
from zoology_bench.training.outcome import Point, judge
from zoology_bench.training.recipe import Recipe
from zoology_bench.training.resume import Progress
from zoology_bench.training.trainer import make_trainer

log = logging.getLogger(__name__)

RESULTS = (
    *("status", "outcome", "error", "valid_recall", "valid_loss", "test_recall", "test_loss"),
    *("steps", "wall_seconds", "params_total", "params_non_embedding", "state_bytes"),
    *("device", "backend"),
)


def execute(
    folder: RunFolder, on_point: Callable[[Point], None] = lambda _: None, gpu: int | None = None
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

        watch = Watch(observe, partial(_save, folder.resume), config["save_every"])
        try:
            if progress := _progress(folder):
                curve += [Point(*point).row() for point in progress["curve"]]
            task, model = _build(config, record)
            mirror.start(config, folder, record, curve)
            record |= _train(config, folder, task, model, watch, progress, gpu)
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
    task, model = _fresh(config)
    record |= describe_data(task) | describe_task(task) | describe_model(model, task)
    record |= {"code": code_fingerprint(config), "model_code": model_code_fingerprint(config)}
    record["trained_on"] = trained_on(task, Recipe(**config["train"]))
    return task, model


def _fresh(config: Config) -> tuple[Task, Backbone]:
    lightning.seed_everything(config["seed"], verbose=False)
    task = build_task(config["task"])
    return task, build_model(config["model"], task)


def _train(
    config: Config,
    folder: RunFolder,
    task: Task,
    model: Backbone,
    watch: Watch,
    progress: Progress | None,
    gpu: int | None,
) -> Record:
    recipe = Recipe(**config["train"])
    trainer = config["trainer"] if gpu is None else {"devices": [gpu]} | config["trainer"]
    size, follow = make_trainer(trainer).world_size, partial(_follow, config, folder)
    with other_ranks(size, accelerator(trainer), folder.log, follow):
        with use_backend(config["backend"]) as choice:
            fitted = fit(model, task, recipe, config["seed"], trainer, watch, progress)
        _save(folder.checkpoint, model.state_dict())
    return {"backend": choice.describe()} | _results(fitted, recipe, describe_task(task))


def _follow(config: Config, folder: RunFolder, rank: int) -> None:
    make_importable(config["config_dirs"])
    (task, model), recipe = _fresh(config), Recipe(**config["train"])
    with use_backend(config["backend"]):
        fit(
            model, task, recipe, config["seed"], config["trainer"], Watch(), _progress(folder), rank
        )


def _progress(folder: RunFolder) -> Progress | None:
    if not folder.resume.exists():
        return None
    saved = io.BytesIO(folder.resume.read_bytes())  # a disk that fails to read is not damage
    try:
        progress: Progress = torch.load(saved, "cpu", weights_only=True)
    except (RuntimeError, EOFError, OSError, ValueError, pickle.UnpicklingError) as error:
        log.warning("Starting again, as %s is damaged: %s", folder.resume, one_line(error))
        return None
    log.info("Resuming after step %s.", progress["step"])
    return progress


def _save(path: Path, state: Any) -> None:
    torch.save(state, buffer := io.BytesIO())  # torch's own writer hides why a write failed
    with atomic(path) as file:
        file.write(buffer.getbuffer())


def _results(fitted: Fitted, recipe: Recipe, levels: Record) -> Record:
    last = fitted.curve[-1]
    ran = {"steps": last.step, "device": fitted.device}
    if fitted.test is None or fitted.exposure is None:
        return ran | {"status": "diverged"}
    lost = fitted.exposure.unseen * (1 - (levels["chance"] or 0))
    return ran | {
        "status": "finished",
        "outcome": judge(fitted.curve, recipe, levels.get("criterion")),
        "valid_recall": last.valid_recall,
        "valid_loss": last.valid_loss,
        "test_overlap": fitted.exposure.overlap,
        "unseen_facts": fitted.exposure.unseen,
        "ceiling": levels["ceiling"] and levels["ceiling"] - lost,
        **describe_score(fitted.test),
    }
