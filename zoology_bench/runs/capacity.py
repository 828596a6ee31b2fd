"""The settings of `capacity` to its trials, and those to rows of results."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from zoology_bench.errors import require, unknown
from zoology_bench.memories.studies import STUDIES, Row
from zoology_bench.memories.trial import Trial
from zoology_bench.runs.bind import bind
from zoology_bench.runs.catalog import HOME, read_yaml
from zoology_bench.runs.grid import expand

CONTINUOUS = ("modern", "sparse")
# The settings that only some memories read.
READERS = {
    "similarity": CONTINUOUS,
    "separation": CONTINUOUS,
    "alpha": CONTINUOUS,
    "beta": ("exponential", *CONTINUOUS),
    "degree": ("dense", *CONTINUOUS),
    "addresses": ("kanerva",),
    "active": ("kanerva", "kanerva_softmax"),
}


@dataclass(frozen=True)
class Study:
    name: str
    x: str  # the setting along the horizontal axis
    grid: dict[str, list[Any]]

    @cached_property
    def trials(self) -> list[Trial]:
        """A memory is measured once for all values of a setting that it does not read, x aside."""
        points = [
            point
            for point in expand({}, self.grid)
            if all(point[key] == self.grid[key][0] for key in self._unread(point["memory"]))
        ]
        return [Trial(**bind(Trial, point, "")) for point in points]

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
            apart = [k for k in several if k not in ("memory", self.x, *self._unread(trial.memory))]
            name = (
                trial.separation
                if trial.memory in CONTINUOUS and "separation" not in apart
                else None
            )
            words = [
                trial.memory,
                *[name] * bool(name),
                *(f"{k}={getattr(trial, k)}" for k in apart),
            ]
            row = {
                "line": " ".join(map(str, words)),
                self.x: getattr(trial, self.x),
                "patterns": trial.stored,
            }
            yield row | trial.run() | {"best possible": trial.best_possible(), "trial": trial}

    def _unread(self, memory: str) -> list[str]:
        return [key for key, readers in READERS.items() if memory not in readers and key != self.x]


def plan_study(given: Mapping[str, list[Any]]) -> Study:
    file, given = read_yaml(HOME / "configs/capacity.yaml"), dict(given)
    axes, presets = file.pop("axes"), file.pop("studies")
    for key in ("study", "vary"):
        require(len(given.get(key, [])) <= 1, f"{key} takes one value.")
    (name,) = given.pop("study", [file.pop("study")])
    if name not in presets:
        raise unknown("study", str(name), presets)
    if name in STUDIES:
        for key in given.keys() - {"seed", "trials"}:
            require(False, f"study={name} takes seed and trials, and not {key}.")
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
    require(not {"count", "load"} <= {*given, x}, "Give count or load, not both.")
    if name in STUDIES:
        return Study(name, "dim", {key: values[:1] for key, values in grid.items()})
    if x not in chosen:
        grid[x] = _within_file(grid, x, axes[x])
    for key in given.keys() & READERS.keys():
        read = set(grid["memory"]) & set(READERS[key])
        require(bool(read), f"{key} has no effect here. It is for memory={','.join(READERS[key])}.")
    return Study(name, x, grid)


def _within_file(grid: Mapping[str, list[Any]], x: str, values: list[Any]) -> list[Any]:
    """A default axis of sizes ends where the user's file does."""
    first = {key: options[0] for key, options in grid.items()} | {"count": 1}
    rows = Trial(**bind(Trial, first, "")).file
    if rows is None or x not in ("load", "count"):
        return values
    most = len(rows) / (rows.shape[1] if x == "load" else 1)
    return [value for value in values if value < most] + [most if x == "load" else len(rows)] * (
        most <= values[-1]
    )
