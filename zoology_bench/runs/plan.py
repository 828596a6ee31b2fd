"""A command line to validated runs, each with its folder. Nothing trains until all are valid."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zoology_bench.errors import InputError, one_line, require
from zoology_bench.runs import limits
from zoology_bench.runs.bind import bind
from zoology_bench.runs.budget import nearest_width
from zoology_bench.runs.build import build_model, build_task
from zoology_bench.runs.check import check_gradients, check_outputs
from zoology_bench.runs.compose import Composer
from zoology_bench.runs.describe import describe_model
from zoology_bench.runs.fingerprint import run_fingerprint
from zoology_bench.runs.grid import Settings, describe_point, expand
from zoology_bench.runs.logs import captured_logs
from zoology_bench.runs.mirror import require_login
from zoology_bench.runs.record import Record, RunFolder
from zoology_bench.runs.schema import Config, canonical
from zoology_bench.training.machine import accelerator
from zoology_bench.training.optimizer import parameter_groups
from zoology_bench.training.recipe import Recipe


@dataclass(frozen=True)
class Run:
    config: Config
    folder: RunFolder
    varied: Settings  # its place in the grid
    size: Record  # layers, parameters and state
    memory: int  # bytes, at the least


def grid_points(composer: Composer, given: Mapping[str, list[Any]]) -> list[Settings]:
    require(len(given.get("experiment", [])) <= 1, "Run one experiment at a time.")
    grid = composer.files({"experiment": given.get("experiment", [None])[0]})["grid"]
    require(isinstance(grid, dict), "`grid` must map each setting to a list of values.")
    return expand(grid, given)


def plan(composer: Composer, points: list[Settings]) -> Iterator[Run]:
    """Points that come to the same run are given once."""
    vetted: dict[str, tuple[int, Record, int]] = {}
    seen = set()
    constant = {k for k, v in points[0].items() if all(p.get(k) == v for p in points[1:])}
    for point in points:
        varied = {key: value for key, value in point.items() if key not in constant}
        try:
            config = canonical(composer.config(point))
            Recipe(**config["train"])
            # The seed and the learning rate cannot make a model invalid.
            shape = json.dumps(config | {"seed": 0, "train": config["train"] | {"lr": 0}})
            if shape not in vetted:
                vetted[shape] = vet(config)
        except InputError as error:
            place = describe_point(varied)
            raise InputError(
                f"{error}\nIn the grid at: {place}" if place else str(error)
            ) from error
        config["model"]["d_model"], size, memory = vetted[shape]
        config["config_dirs"] = [str(folder) for folder in composer.catalog.config_dirs]
        folder = _folder(config)
        if folder not in seen:
            seen.add(folder)
            yield Run(config, folder, varied, size, memory)


def vet(config: Config) -> tuple[int, Record, int]:
    """Build and check all that a run needs. Returns its width, its size and its memory."""
    _vet_trainer(config["trainer"])
    model, recipe = config["model"], Recipe(**config["train"])
    task, device = build_task(config["task"]), accelerator(config["trainer"])
    held_out = recipe.valid_examples + recipe.test_examples
    memory = limits.data_bytes(task, held_out + (recipe.examples or recipe.batch_size))
    if model["param_budget"]:
        model = model | {"d_model": nearest_width(model, task)}
    with limits.parameter_limit(task, model["d_model"], device):
        built = build_model(model, task).to(device)
    parameter_groups(built, recipe)
    # The short probes come first: they name a faulty layer, and a full-length one may not fit.
    check_gradients(built, task)
    memory += limits.step_bytes(built, task, recipe, device)
    check_outputs(built, task, causal=model["causal"])
    return model["d_model"], describe_model(built, task), memory


def _vet_trainer(settings: Config) -> None:
    if not settings:
        return  # Lightning takes seconds to import
    from lightning import Trainer

    from zoology_bench.training.fit import make_trainer

    bind(Trainer, settings, "trainer")
    try:
        with captured_logs(None):
            make_trainer(settings)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"trainer: {one_line(error)}") from error


def _folder(config: Config) -> RunFolder:
    names = (re.sub(r"[^\w.+]+", "_", config[key]["name"])[:60] for key in ("model", "task"))
    name = "-".join([*names, run_fingerprint(config)])
    return RunFolder(Path(config["runs_dir"]).expanduser() / config["sweep"] / name)


def prepare(runs: Sequence[Run]) -> None:
    """Give each run its folder and config.yaml: from here on, one without a result is missing."""
    require_login(runs[0].config["logger"])
    for run in runs:
        try:
            run.folder.write_config(run.config)
            if not run.folder.kept_result():
                run.folder.result.unlink(missing_ok=True)  # an earlier failure
        except OSError as error:
            raise InputError(
                f"Cannot write to {run.folder.path.parent}: {error.strerror}."
            ) from error
