"""The rows of a `capacity` study as a table, a figure and a record."""

import json
from collections.abc import Sequence
from importlib import metadata
from itertools import cycle
from pathlib import Path
from statistics import fmean
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from zoology_bench.config.nested import without
from zoology_bench.memories.binary import CLASSICAL_LOAD, Dense
from zoology_bench.memory_studies.plan import Study
from zoology_bench.memory_studies.studies import Row
from zoology_bench.records.aggregate import group
from zoology_bench.records.outputs import write_outputs
from zoology_bench.records.record import FORMAT
from zoology_bench.report.drawing import LEVELS, STYLE, log_ticks, pictures
from zoology_bench.report.palette import FAMILIES, MARKERS

MEASURES = {"retrieved": "Share retrieved", "error": "Error", "patterns": "Patterns"}
AXES = {
    "load": "Patterns per unit",
    "count": "Patterns",
    "noise": "Share of the query's signs flipped",
    "correlation": "Overlap within a cluster",
    "dim": "Units",
}
THEORY = LEVELS["guessing"]


def write_study(study: Study, rows: Sequence[Row], out: Path) -> tuple[pd.DataFrame, list[str]]:
    """Returns the table, and the laws fitted to it."""
    y = next((name for name in MEASURES if name in rows[0]), None)
    table = pd.DataFrame(_summary(row, y) for row in rows).dropna(axis=1, how="all")
    laws = (
        [_law(line, part, y) for line, part in table.groupby("line", sort=False)]
        if y and "theory" in table
        else []
    )
    record = {"format": FORMAT, "version": metadata.version("zoology-bench"), "study": study.name}
    record |= {"settings": study.grid, "data": study.data, "laws": laws}
    record["rows"] = [without(row, "trial") for row in rows]
    with mpl.rc_context(STYLE):
        files = pictures("figure", _draw(study.x, y, table, rows) if y else None)
    files["table.csv"] = table.to_csv(index=False, float_format="%.6g").encode()
    files["capacity.json"] = json.dumps(record).encode() + b"\n"
    write_outputs("capacity", out, files)
    return table, laws


def _summary(row: Row, y: str | None) -> Row:
    """Means over the trials, and the interval of the main measure."""
    summary = {}
    for key, value in without(row, "trial").items():
        summary[key] = fmean(value) if isinstance(value, list) else value
        if key == y and isinstance(value, list):
            summary["low"], summary["high"] = _interval(value)
    return summary


def _interval(shares: Sequence[float]) -> list[float]:
    """The 95% Student interval of the mean over trials, within what a share can be."""
    n, mean = len(shares), fmean(shares)
    half = special.stdtrit(n - 1, 0.975) * np.std(shares, ddof=1) / n**0.5 if n > 1 else np.nan
    return [*np.clip([mean - half, mean + half], 0, 1).tolist()]


def _law(line: Any, part: pd.DataFrame, y: str) -> str:
    if line == "exponential":
        return f"{line}: {y} ~ 2^({np.polyfit(part.dim, np.log2(part[y]), 1)[0]:.2f} dim)"
    ours, theory = (np.polyfit(np.log(part.dim), np.log(part[key]), 1)[0] for key in (y, "theory"))
    return f"{line}: {y} ~ dim^{ours:.2f}; the theory over these sizes has dim^{theory:.2f}"


def _draw(x: str, y: str, table: pd.DataFrame, rows: Sequence[Row]) -> Figure:
    figure = Figure(figsize=(7.6, 3.7), layout="constrained")
    axes = figure.add_subplot(xlabel=AXES.get(x, x.capitalize()), ylabel=MEASURES[y])
    looks = zip(cycle(hue for hue, _ in FAMILIES.values()), cycle(MARKERS))
    for (line, part), (colour, marker) in zip(
        table.sort_values(x, kind="stable").groupby("line", sort=False), looks, strict=False
    ):
        axes.plot(part[x], part[y], color=colour, marker=marker, markerfacecolor="none", label=line)
        if "low" in part:
            axes.vlines(part[x], part.low, part.high, color=colour, linewidth=1, alpha=0.5)
        for name, style in (("theory", THEORY), ("nearest pattern", LEVELS["chance"])):
            if name in part:
                axes.plot(part[x], part[name], label=name, zorder=1, **style)
    if y == "retrieved":
        axes.set_ylim(-0.03, 1.04)
        _mark_theory(axes, x, rows)
    else:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:,g}")  # its own labels are TeX, which STYLE turns off
    if table[x].min() > 0 and table[x].max() > 8 * table[x].min():
        log_ticks(axes, sorted(set(table[x])))
    handles, labels = axes.get_legend_handles_labels()
    legend = dict(zip(labels, handles, strict=True))
    figure.legend(legend.values(), legend, loc="outside right upper")
    return figure


def _mark_theory(axes: Axes, x: str, rows: Sequence[Row]) -> None:
    marks = {}
    for trial in (same[0]["trial"] for same in group(rows, lambda row: row["line"]).values()):
        memory, scale = trial.build(), trial.width if x == "count" else 1
        if x == "beta" and not memory.binary and trial.similarity == "dot":
            marks[trial.width**-0.5] = "attention"
        if (
            x in ("load", "count")
            and isinstance(memory, Dense)
            and trial.nearest_pattern() is not None
        ):
            if memory.degree == 2:
                marks[CLASSICAL_LOAD * scale] = str(CLASSICAL_LOAD)
            elif memory.degree:
                load = memory.exact_capacity(trial.width) / trial.width
                marks[load * scale] = f"degree {memory.degree}, no errors"
    for place, name in marks.items():
        if min(row[x] for row in rows) <= place <= max(row[x] for row in rows):
            axes.axvline(place, zorder=1, label="theory", **THEORY)
            axes.annotate(name, (place, 0.05), (2, 0), textcoords="offset points", color="0.35")
