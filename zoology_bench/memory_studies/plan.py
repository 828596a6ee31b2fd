"""The settings of `capacity` to its trials, and those to rows of results."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from zoology_bench.config.catalog import HOME, read_yaml
from zoology_bench.config.grid import expand
from zoology_bench.config.nested import without
from zoology_bench.config.signatures import check_settings
from zoology_bench.errors import InputError, require, unknown
from zoology_bench.memory_studies.studies import STUDIES, Row
from zoology_bench.memory_studies.trial import Trial


@dataclass(frozen=True)
class Study:
    """A grid of trials, and the setting that its figure has along x."""

    name: str
    x: str  # the setting along the horizontal axis
    grid: dict[str, list[Any]]

    @cached_property
    def trials(self) -> list[Trial]:
        """A memory is measured once for all values of a setting that it does not read, x aside."""
        trials = (Trial(**check_settings(Trial, point, "")) for point in expand({}, self.grid))
        unique = {repr(without(vars(t), *t.ignored() - {self.x})): t for t in trials}
        return list(unique.values())

    @property
    def data(self) -> list[str]:
        """A hash of each file of patterns."""
        files = {(t.patterns, t.tensor): t for t in self.trials if t.patterns != "random"}
        rows = (trial.file for trial in files.values())
        return [hashlib.sha256(x.numpy().data).hexdigest()[:12] for x in rows if x is not None]

    def rows(self) -> Iterator[Row]:
        if self.name in STUDIES:
            yield from STUDIES[self.name](self.trials[0])
            return
        several = [key for key, values in self.grid.items() if len(values) > 1]
        for trial in self.trials:
            hidden = {"memory", self.x, *trial.ignored()}
            apart = [key for key in several if key not in hidden]
            if trial.separation and "separation" not in {*apart, *hidden}:
                apart.append("separation")
            line = " ".join([trial.memory, *(f"{key}={getattr(trial, key)}" for key in apart)])
            row = {"line": line, self.x: getattr(trial, self.x), "patterns": trial.stored}
            yield row | trial.run() | {"nearest pattern": trial.nearest_pattern(), "trial": trial}


def plan_study(given: Mapping[str, list[Any]]) -> Study:
    """The study that these settings ask for, on top of configs/capacity.yaml."""
    file, given = read_yaml(HOME / "configs/capacity.yaml"), dict(given)
    axes, presets = file.pop("axes"), file.pop("studies")
    for key, values in given.items():
        plain = not any(isinstance(value, list | dict) for value in values)
        require(plain, f"Write several values without brackets: {key}=a,b.")
    for key in ("study", "vary"):
        require(len(given.get(key, [])) <= 1, f"{key} takes one value.")
    (name,) = given.pop("study", [file.pop("study")])
    if name not in presets:
        raise unknown("study", str(name), presets)
    if name in STUDIES:
        for key in given.keys() - {"seed", "trials"}:
            raise InputError(f"study={name} takes seed and trials, and not {key}.")
        require(
            all(len(values) == 1 for values in given.values()),
            "Give one seed and one number of trials.",
        )
    if given.keys() & {"similarity", "separation"}:
        given.setdefault("memory", ["modern"])
    lists = {k: v if isinstance(v, list) else [v] for k, v in (file | presets[name]).items()}
    chosen = {key: value for key, value in lists.items() if key in presets[name]} | given
    grid = lists | given
    grid.pop("study", None)

    swept = [key for key in axes if len(chosen.get(key, [])) > 1]
    x = grid.pop("vary")[0] or next(iter(swept), "count" if "count" in given else "load")
    if x not in axes:
        raise unknown("setting to vary", str(x), axes)
    sizes = {"count", "load"} & {*given, x}
    require(len(sizes) < 2, "Give count or load, not both.")
    if sizes:  # in place of the study's own
        grid |= {"count": [None]} if "load" in sizes else {"load": grid["load"][:1]}
    if name in STUDIES:
        return Study(name, "dim", {key: values[:1] for key, values in grid.items()})
    if x not in chosen:
        grid[x] = _within_file(grid, x, axes[x])
    study = Study(name, x, grid)
    for key in set.intersection({*given, x}, *(trial.ignored() for trial in study.trials)):
        raise InputError(f"{key} has no effect with these memories, separations and patterns.")
    return study


def _within_file(grid: Mapping[str, list[Any]], x: str, values: list[Any]) -> list[Any]:
    """A default axis of sizes ends where the user's file does."""
    first = {key: options[0] for key, options in grid.items()} | {"count": 1}
    rows = Trial(**check_settings(Trial, first, "")).file
    if rows is None or x not in ("load", "count"):
        return values
    most = len(rows) / (rows.shape[1] if x == "load" else 1)
    within = [value for value in values if value < most]
    return within if most > values[-1] else [*within, most if x == "load" else len(rows)]
