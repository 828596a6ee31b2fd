"""A request to checked runs, each with its folder. Nothing trains until all have passed."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from zoology_bench.checks.memory import data_bytes
from zoology_bench.checks.preflight import Checked, preflight
from zoology_bench.codegraph.importing import use_current_code
from zoology_bench.config.budget import nearest_width
from zoology_bench.config.build import build_task
from zoology_bench.config.compose import Composer
from zoology_bench.config.grid import describe_point
from zoology_bench.config.names import require_true_names
from zoology_bench.config.nested import Config, without
from zoology_bench.config.schema import SlurmSettings, canonical, canonical_model
from zoology_bench.config.signatures import check_settings
from zoology_bench.errors import InputError, require
from zoology_bench.records.fingerprint import run_fingerprint
from zoology_bench.records.folder import RunFolder
from zoology_bench.runs.continuing import inherited, parent_of
from zoology_bench.training.recipe import TUNE, Recipe


@dataclass(frozen=True)
class Planned:
    """A run that is ready to start."""

    config: Config
    folder: RunFolder
    varied: Config  # the settings that set it apart in its grid
    checked: Checked


def plan(composer: Composer, points: list[Config]) -> Iterator[Planned]:
    """Points that come to the same run are given once."""
    passed: dict[str, tuple[Config, Checked]] = {}
    seen = set()
    constant = {k for k, v in points[0].items() if all(p.get(k) == v for p in points[1:])}
    for point in points:
        varied = without(point, *constant)
        try:
            composed = composer.config(point, parents := inherited(point))
            config = _checked_config(composed, composer)
            require_true_names(composer, point, config, parents)
            Recipe(**config["train"])  # raises if its settings do not go together
            # The seed and the learning rate cannot make a model invalid.
            variant = json.dumps(config | {"seed": 0, "train": config["train"] | {"lr": 0}})
            if variant not in passed:
                model = _within_budget(config, composer, point)
                passed[variant] = model, preflight(config | {"model": model}, "slurm" in composed)
        except InputError as error:
            place = f"\nIn the grid at: {describe_point(varied)}" if varied else ""
            raise InputError(f"{error}{place}") from error
        config["model"], checked = passed[variant]
        config["built"] = checked.built
        if (path := _path(config)) not in seen:
            seen.add(path)
            yield Planned(config, RunFolder(path), varied, checked)


def slurm_settings(composer: Composer, points: list[Config]) -> SlurmSettings | None:
    """None unless the runs are to go to a cluster."""
    asked = [{k: v for k, v in point.items() if k.split(".")[0] == "slurm"} for point in points]
    require(asked.count(asked[0]) == len(asked), "A sweep is one job array: slurm.* cannot vary.")
    if "slurm" not in composer.files(points[0]):
        dotted = any("." in key for key in asked[0])
        require(not dotted, "slurm.* needs a profile, as in slurm=gpu.")
        return None
    settings = composer.config(points[0], inherited(points[0]))["slurm"]
    return SlurmSettings(**check_settings(SlurmSettings, settings, "slurm"))


def by_tuning(runs: Sequence[Planned]) -> list[list[Planned]]:
    """Largest first, with the seeds that share a tuned rate together, and any other run alone."""
    groups = defaultdict(list)
    for run in sorted(runs, key=lambda run: -run.checked.memory):
        tuned = run.config["train"]["lr"] == TUNE
        groups[json.dumps(run.config | {"seed": 0}) if tuned else run.folder.path].append(run)
    return list(groups.values())


def _checked_config(composed: Config, composer: Composer) -> Config:
    """The canonical config, with absolute paths, so that it runs from any working folder."""
    code = [str(folder) for folder in composer.catalog.config_dirs]
    if parent := parent_of(composed):
        code = list(dict.fromkeys(code + parent.read_config()["config_dirs"]))
        parent.finished_result()
        use_current_code(code)
        composed = composed | {"init_from": str(parent.path)}
    return canonical(without(composed, "slurm")) | {"config_dirs": code}


def _within_budget(config: Config, composer: Composer, point: Config) -> Config:
    def model_at(width: int) -> Config:
        composed = composer.config(point | {"model.d_model": width}, inherited(point))
        return canonical_model(composed["model"])

    if not config["model"]["param_budget"]:
        return dict(config["model"])
    task = build_task(config["task"])
    data_bytes(task, config["train"]["test_examples"])
    return model_at(nearest_width(model_at, task))


def _path(config: Config) -> Path:
    names = (re.sub(r"[^\w.+]+", "_", config[key]["name"])[:60] for key in ("model", "task"))
    name = "-".join([*names, run_fingerprint(config)])
    return Path(config["runs_dir"]).expanduser() / str(config["sweep"]) / name
