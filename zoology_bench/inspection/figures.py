"""The figures of an inspection, each under the name of the table that it goes with."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from zoology_bench.inspection.findings import Findings, Map, Row
from zoology_bench.inspection.votes import BIAS, CONTEXT, MEMORY, OWN
from zoology_bench.report import drawing
from zoology_bench.report.charts import Chart
from zoology_bench.report.palette import FAMILIES

HUES = {OWN: "other", CONTEXT: "attention", MEMORY: "memory", BIAS: "linear_attention"}
COLOURS = {source: FAMILIES[family][0] for source, family in HUES.items()}
SCORES = ("entropy", "separation", "previous token", "induction", "first token", "null slot")
LABELS, LETTERS = 32, 24  # along an axis, and in one of them


def figures(found: Findings, chart: Chart | None) -> Iterator[tuple[str, Figure]]:
    """Each figure that the findings have data for, with its name."""
    tables = found.tables
    if chart:
        figure = drawing.draw(chart, [*chart.panels])
        for axes in figure.axes:
            axes.set_xlabel(chart.x_label)
        yield "cells", figure
    if found.examples:
        yield "example", _candidates(found.examples[0]["candidates"])
    if rows := tables.get("layers"):
        yield "layers", _by_layer(rows, [row["all"] for row in rows], "Lead of the right answer")
    if (rows := tables.get("layer_votes")) and len(rows[0]) > 3:
        one, other = [*rows[0]][2:4]
        leads = [row[one] - row[other] for row in rows]
        yield "layer_votes", _by_layer(rows, leads, f"Lead of {one} over {other}")
    if rows := tables.get("heads"):
        yield "heads", _head_map(rows)
    if found.maps:
        yield "maps", _maps(found.maps)
    for name, label in {"distance": "Distance to the key", "load": "Values read"}.items():
        if rows := tables.get(name):
            yield name, _recall(rows, label)


def _single(height: float = 2.6) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5.6, height), layout="constrained")
    return figure, figure.add_subplot()


def _candidates(rows: Sequence[Row]) -> Figure:
    figure, axes = _single(1.2 + 0.45 * len(rows))
    places = np.arange(len(rows))
    for index, (source, colour) in enumerate(COLOURS.items()):
        votes = [row[source] for row in rows]
        axes.barh(places + 0.2 * (index - 1.5), votes, 0.2, color=colour, label=source)
    axes.plot([row["logit"] for row in rows], places, "kD", fillstyle="none", label="their sum")
    axes.set_yticks(places, [row["candidate"][:LETTERS] for row in rows])
    return _finish_bars(figure, axes, "Vote (logits above the vocabulary's mean)")


def _by_layer(rows: Sequence[Row], values: Sequence[float], label: str) -> Figure:
    figure, axes = _single(1.2 + 0.16 * len(rows))
    for source, colour in COLOURS.items():
        if places := [index for index, row in enumerate(rows) if row["source"] == source]:
            axes.barh(places, [values[index] for index in places], color=colour, label=source)
    axes.set_yticks(range(len(rows)), [row["layer"][:LETTERS] for row in rows])
    return _finish_bars(figure, axes, f"{label} (logits)")


def _finish_bars(figure: Figure, axes: Axes, label: str) -> Figure:
    axes.axvline(0, color="0.45", linewidth=0.9)
    axes.set_xlabel(label)
    axes.invert_yaxis()
    figure.legend(loc="outside right upper")
    return figure


def _head_map(rows: Sequence[Row]) -> Figure:
    frame = pd.DataFrame(rows)
    layers = [*dict.fromkeys(frame["layer"])]
    scores = [name for name in SCORES if frame[name].notna().any()] or [SCORES[0]]
    figure = Figure(
        figsize=(1.6 + 1.6 * len(scores), 1.2 + 0.17 * len(layers)), layout="constrained"
    )
    panels = figure.subplots(1, len(scores), sharey=True, squeeze=False)[0]
    for axes, name in zip(panels, scores, strict=True):
        grid = frame.pivot(index="layer", columns="head", values=name).loc[layers]
        extent = 0.5, grid.shape[1] + 0.5, len(layers) - 0.5, -0.5
        image = axes.imshow(grid, "Blues", vmin=0, vmax=1, aspect="auto", extent=extent)
        axes.set(title=name.capitalize(), xlabel="Head")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    panels[0].set_yticks(range(len(layers)), [layer[:LETTERS] for layer in layers])
    figure.colorbar(image, ax=panels, aspect=6 + len(layers))
    return figure


def _maps(maps: Sequence[Map]) -> Figure:
    columns = min(len(maps), 2 if len(maps) <= 4 else 4)
    rows, side = math.ceil(len(maps) / columns), 3.6 if columns <= 2 else 2.6
    figure = Figure(figsize=(side * columns + 0.7, side * rows), layout="constrained")
    for index, drawn in enumerate(maps):
        axes = figure.add_subplot(rows, columns, index + 1, title=drawn.title)
        image = axes.imshow(
            drawn.weights, "Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest"
        )
        for axis, labels, turn in ((axes.xaxis, drawn.keys, 90), (axes.yaxis, drawn.queries, 0)):
            step = math.ceil(len(labels) / (LABELS if columns <= 2 else LABELS // 2))
            places = range(len(labels) - 1, -1, -step)
            axis.set_ticks(places, [labels[i][:LETTERS] for i in places], size=6, rotation=turn)
    figure.supxlabel("Key", size=9)
    figure.supylabel("Query", size=9)
    figure.colorbar(image, ax=figure.axes, label="Weight", aspect=20 * rows)
    return figure


def _recall(rows: Sequence[Row], label: str) -> Figure:
    figure, axes = _single()
    middles = [(row["from"] + row["to"]) / 2 for row in rows]
    axes.plot(
        middles, [row["recall"] for row in rows], "o-", color=COLOURS[CONTEXT], fillstyle="none"
    )
    axes.set(xlabel=label, ylabel="Validation recall", ylim=(-0.03, 1.04))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(axis="y", color="0.92", linewidth=0.6)
    return figure
