"""One planned run to its record."""

import logging
import time
from collections.abc import Callable
from importlib import metadata

import lightning
import torch
from filelock import FileLock

from zoology_bench.errors import one_line, require
from zoology_bench.ops.backend import use_backend
from zoology_bench.runs.build import build_model
from zoology_bench.runs.catalog import make_importable
from zoology_bench.runs.describe import describe_model, describe_score, describe_settings
from zoology_bench.runs.fingerprint import code_fingerprint, run_fingerprint, versions
from zoology_bench.runs.logs import captured_logs
from zoology_bench.runs.mirror import Mirror
from zoology_bench.runs.record import FORMAT, Record, RunFolder, atomic, write_json
from zoology_bench.runs.schema import Config
from zoology_bench.runs.tasks import build_task, describe_task
from zoology_bench.training.batches import trained_on
from zoology_bench.training.fit import Fitted, fit
from zoology_bench.training.outcome import Point, judge
from zoology_bench.training.recipe import Recipe

log = logging.getLogger(__name__)

RESULTS = (
    *("status", "outcome", "error", "valid_recall", "valid_loss", "test_recall", "test_loss"),
    *(
        "steps",
        "wall_seconds",
        "params_total",
        "params_non_embedding",
        "state_bytes",
        "device",
        "backend",
    ),
)


def execute(
    folder: RunFolder, on_point: Callable[[Point], None] = lambda _: None, gpu: int | None = None
) -> Record:
    """Runs the folder's config.yaml. A failure is a record too, with its traceback in the log."""
    with FileLock(folder.path / ".lock"), captured_logs(folder.log):
        if kept := folder.kept_result():  # another process got here first
            return kept
        folder.result.unlink(missing_ok=True)
        config, started = folder.read_config(), time.perf_counter()
        record = blank_record(config, folder)
        mirror, curve = Mirror(config, folder, describe_settings(config)), []

        def observe(point: Point) -> None:
            curve.append(point.row())
            folder.write_curve(curve)
            log.info("%s", point)
            mirror.log(point.row())
            on_point(point)

        try:
            _train(config, folder, record, observe, gpu)
        except KeyboardInterrupt:
            mirror.finish(None)
            raise
        except (Exception, SystemExit) as error:
            log.exception("The run failed.")
            record |= {"status": "failed", "error": one_line(error)}
        record["wall_seconds"] = round(time.perf_counter() - started, 2)
        write_json(folder.result, record)
        mirror.finish(record)
        return record


def blank_record(config: Config, folder: RunFolder) -> Record:
    """All that is known before training."""
    make_importable(config["config_dirs"])
    return {
        "format": FORMAT,
        **dict.fromkeys(RESULTS),
        **describe_settings(config),
        "fingerprint": folder.path.name.rpartition("-")[2],
        "code": code_fingerprint(config),
        "threads": torch.get_num_threads(),
        "version": metadata.version("zoology-bench"),
        **{f"{name}_version": version for name, version in versions().items()},
    }


def _train(
    config: Config,
    folder: RunFolder,
    record: Record,
    observe: Callable[[Point], None],
    gpu: int | None,
) -> None:
    """Fills in `record` as it goes, so that a failed run keeps what was known."""
    require(
        run_fingerprint(config) == record["fingerprint"],
        "The code or config.yaml changed after this run was planned. Give the command again.",
    )
    lightning.seed_everything(config["seed"], verbose=False)
    task, recipe = build_task(config["task"]), Recipe(**config["train"])
    model = build_model(config["model"], task)
    record |= describe_task(task) | describe_model(model, task)
    record["trained_on"] = trained_on(task, recipe)
    trainer = config["trainer"] if gpu is None else {"devices": [gpu]} | config["trainer"]
    with use_backend(config["backend"]) as choice:
        fitted = fit(model, task, recipe, config["seed"], trainer, observe)
    record["backend"] = choice.describe()
    with atomic(folder.checkpoint) as file:
        torch.save(model.state_dict(), file)
    record |= _results(fitted, recipe)
    if record["ceiling"] and record.get("unseen_facts"):
        record["ceiling"] -= record["unseen_facts"] * (1 - (record["chance"] or 0))


def _results(fitted: Fitted, recipe: Recipe) -> Record:
    last = fitted.curve[-1]
    ran = {"steps": last.step, "device": fitted.device}
    if fitted.test is None or fitted.exposure is None:
        return ran | {"status": "diverged"}
    return ran | {
        "status": "finished",
        "outcome": judge(fitted.curve, recipe),
        "valid_recall": last.valid_recall,
        "valid_loss": last.valid_loss,
        "test_overlap": fitted.exposure.overlap,
        "unseen_facts": fitted.exposure.unseen,
        **describe_score(fitted.test),
    }
