"""A command line to validated runs, each with its folder. Nothing trains until all are valid."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import Timeout

from zoology_bench.errors import InputError, require
from zoology_bench.runs.bind import bind
from zoology_bench.runs.budget import nearest_width
from zoology_bench.runs.claims import Claim, write_claim
from zoology_bench.runs.compose import Composer
from zoology_bench.runs.fingerprint import run_fingerprint
from zoology_bench.runs.grid import Settings, describe_point, expand
from zoology_bench.runs.limits import data_bytes
from zoology_bench.runs.mirror import require_login
from zoology_bench.runs.record import Record, RunFolder, write_json
from zoology_bench.runs.schema import Config, SlurmSettings, canonical, canonical_model, without
from zoology_bench.runs.tasks import build_task
from zoology_bench.runs.vet import vet
from zoology_bench.training.recipe import TUNE, Recipe


@dataclass(frozen=True)
class Run:
    config: Config
    folder: RunFolder
    point: Settings  # what it was composed from
    varied: Settings  # the part of that which sets it apart in the grid
    size: Record  # layers, parameters and state
    memory: int  # bytes, at the least

    def reuse(self) -> Record | None:
        """Its finished record, if any. The family is only a label, so it is brought up to date."""
        record, family = self.folder.kept_result(), self.config["model"]["family"]
        if record and record.get("family") != family:
            record["family"] = family
            write_json(self.folder.result, record)
        if record and self.folder.resume.exists():  # killed between its result and its tidying
            self.folder.tidy()
        return record


def by_tuning(runs: Sequence[Run]) -> list[list[Run]]:
    """Largest first, with the seeds that share a tuned rate together, and any other run alone."""
    groups = defaultdict(list)
    for run in sorted(runs, key=lambda run: -run.memory):
        tuned = run.config["train"]["lr"] == TUNE
        groups[json.dumps(run.config | {"seed": 0}) if tuned else run.folder].append(run)
    return list(groups.values())


def grid_points(composer: Composer, given: Mapping[str, list[Any]]) -> list[Settings]:
    require(len(given.get("experiment", [])) <= 1, "Run one experiment at a time.")
    grid = composer.files({"experiment": given.get("experiment", [None])[0]})["grid"]
    require(isinstance(grid, dict), "`grid` must map each setting to a list of values.")
    return expand(grid, given)


def slurm_settings(composer: Composer, points: list[Settings]) -> SlurmSettings | None:
    asked = [{k: v for k, v in point.items() if k.split(".")[0] == "slurm"} for point in points]
    require(asked.count(asked[0]) == len(asked), "A sweep is one job array: slurm.* cannot vary.")
    if "slurm" not in composer.files(points[0]):
        require(
            not any("." in key for key in asked[0]), "slurm.* needs a profile, as in slurm=gpu."
        )
        return None
    return SlurmSettings(**bind(SlurmSettings, composer.config(points[0])["slurm"], "slurm"))


def plan(composer: Composer, points: list[Settings]) -> Iterator[Run]:
    """Points that come to the same run are given once."""
    vetted: dict[str, tuple[Config, Record, int]] = {}
    seen = set()
    constant = {k for k, v in points[0].items() if all(p.get(k) == v for p in points[1:])}
    for point in points:
        varied = {key: value for key, value in point.items() if key not in constant}
        try:
            composed = composer.config(point)
            config = canonical(without(composed, "slurm"))
            Recipe(**config["train"])
            # The seed and the learning rate cannot make a model invalid.
            shape = json.dumps(config | {"seed": 0, "train": config["train"] | {"lr": 0}})
            if shape not in vetted:
                model = _within_budget(config, composer, point)
                vetted[shape] = model, *vet(config | {"model": model}, "slurm" in composed)
        except InputError as error:
            place = f"\nIn the grid at: {describe_point(varied)}" if varied else ""
            raise InputError(f"{error}{place}") from error
        config["model"], size, memory = vetted[shape]
        config["config_dirs"] = [str(folder) for folder in composer.catalog.config_dirs]
        folder = _folder(config)
        if folder not in seen:
            seen.add(folder)
            yield Run(config, folder, point, varied, size, memory)


def _within_budget(config: Config, composer: Composer, point: Settings) -> Config:
    def model_at(width: int) -> Config:
        return canonical_model(composer.config(point | {"model.d_model": width})["model"])

    if not config["model"]["param_budget"]:
        return dict(config["model"])
    task = build_task(config["task"])
    data_bytes(task, config["train"]["test_examples"])
    return model_at(nearest_width(model_at, task))


def _folder(config: Config) -> RunFolder:
    names = (re.sub(r"[^\w.+]+", "_", config[key]["name"])[:60] for key in ("model", "task"))
    name = "-".join([*names, run_fingerprint(config)])
    return RunFolder(Path(config["runs_dir"]).expanduser() / config["sweep"] / name)


def prepare(runs: Sequence[Run], claim: Claim | None = None) -> None:
    """Give each run its folder and config.yaml: from here on, one without a result is missing."""
    if runs[0].config["logger"]["mode"] == "online":
        require_login(", or leave out logger=wandb to log offline")
    for run in runs:
        try:
            run.folder.path.mkdir(parents=True, exist_ok=True)
            with suppress(Timeout), run.folder.lock(0.1):  # or else it is running
                if not run.folder.kept_result():
                    run.folder.write_config(run.config)
                    run.folder.result.unlink(missing_ok=True)  # an earlier failure
                    if claim:
                        write_claim(run.folder, claim)
        except OSError as error:
            raise InputError(
                f"Cannot write to {run.folder.path.parent}: {error.strerror}."
            ) from error
