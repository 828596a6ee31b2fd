"""An experiment's `grid` and the command line, to one dict of settings per run.

An axis lists the values of a setting, or lists entries that tie settings together:

    seed: [0, 1, 2]
    train.lr: [1e-3, 1e-2]
    models:
      - {model: attention}
      - {model: hyena, train.lr: [3e-3, 3e-2]}     # an entry's own axis beats an outer one
"""

import math
from collections.abc import Mapping
from itertools import product
from typing import Any

from zoology_bench.config.nested import Config
from zoology_bench.errors import require

Axes = dict[str, list[Any]]  # the values that each dotted key takes
MAX_RUNS = 100_000


def expand(grid: Mapping[str, Any], given: Axes) -> list[Config]:
    """`given` values win. One for an entry's first key picks that entry, with all that it ties."""
    points = []
    for fixed in _product([[{key: value} for value in values] for key, values in given.items()]):
        points += [point | fixed for point in _expand(grid, fixed)]
        _limit(len(points))
    return points


def _expand(grid: Mapping[str, Any], fixed: Config) -> list[Config]:
    plain, tied = [], []
    for key, axis in grid.items():
        values = axis if isinstance(axis, list) else [axis]
        require(bool(values), f"The grid axis '{key}' is empty.")
        entries = [value for value in values if isinstance(value, dict) and value]
        if entries:
            require(entries == values, f"The grid axis '{key}' mixes values and tied entries.")
            picked = [point for entry in entries for point in _entry(entry, fixed)]
            tied.append(picked or [_unlisted(key, entries, fixed)])
        elif key not in fixed:
            plain.append([{key: value} for value in values])
    unique = {repr(sorted(point.items())): point for point in _product(plain + tied)}
    return list(unique.values())


def _entry(entry: Mapping[str, Any], fixed: Config) -> list[Config]:
    key, axis = next(iter(entry.items()))
    values = axis if isinstance(axis, list) else [axis]
    return _expand(entry, fixed) if key not in fixed or fixed[key] in values else []


def _unlisted(axis: str, entries: list[Config], fixed: Config) -> Config:
    """A value that no entry has must come with whatever all the entries tie to theirs."""
    key = next(iter(entries[0]))
    open_keys = [k for k in entries[0] if k not in fixed and all(k in e for e in entries)]
    require(
        not open_keys,
        f"The grid axis '{axis}' has no entry for {key}={fixed.get(key)}. "
        f"Pick one that it has, or also set {', '.join(open_keys)}.",
    )
    return {}


def _product(axes: list[list[Config]]) -> list[Config]:
    _limit(math.prod(map(len, axes)))
    return [{k: v for part in parts for k, v in part.items()} for parts in product(*axes)]


def _limit(runs: int) -> None:
    require(runs <= MAX_RUNS, f"This grid has {runs:,} runs or more; the limit is {MAX_RUNS:,}.")


def describe_point(point: Config) -> str:
    """As it would be typed."""
    return " ".join(f"{key}={value}" for key, value in point.items())
