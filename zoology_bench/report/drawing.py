"""A chart as a figure that can go into a paper as it is."""

import io
import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.markers import CARETUPBASE

from zoology_bench.records.aggregate import group
from zoology_bench.report.charts import Chart, Panel, Points
from zoology_bench.report.palette import YOURS, look

STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titley": 1.0,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 5,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "savefig.dpi": 200,
    "text.parse_math": False,  # a $ in a name is a dollar sign
}
LEVELS: Any = {
    "guessing": {"color": "0.45", "linestyle": "--", "linewidth": 0.9},
    "chance": {"color": "0.45", "linestyle": ":", "linewidth": 0.9},
}
# Variants of one architecture differ in their dashes, and then in how their markers are filled.
DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
FILLS = ("none", "full", "left", "bottom")
STANDS_OUT = {"color": "black", "fillstyle": "full", "linewidth": 2.2, "zorder": 3}
SEEDS: Any = {"linestyle": "", "marker": ".", "markersize": 4, "markeredgewidth": 0, "alpha": 0.6}
AT_LEAST: Any = {"linestyle": "", "marker": CARETUPBASE, "markersize": 5}
LEGEND_ROWS = 48


def picture(figure: Figure, suffix: str) -> bytes:
    """As a PNG or PDF file. Without a date, the same figure gives the same bytes."""
    undated = {"CreationDate": None} if suffix == "pdf" else None
    figure.savefig(file := io.BytesIO(), format=suffix, metadata=undated)
    return file.getvalue()


def pictures(name: str, figure: Figure | None) -> dict[str, bytes | None]:
    """The figure's two files, by name; without a figure, they have no content."""
    return {f"{name}.{x}": picture(figure, x) if figure else None for x in ("png", "pdf")}


def draw(chart: Chart, panels: Sequence[Panel]) -> Figure:
    """The figure, with one legend for all its panels."""
    styles = _styles(chart, panels)
    levels = {name: LEVELS[name] for name in LEVELS if any(p.levels.get(name) for p in panels)}
    if any(y.at_least for p in panels for line in p.lines for y in line.points.values()):
        levels["at least: it held the largest load"] = AT_LEAST | {"color": "0.3"}
    legend = {_wrap(name, 40): style for name, style in [*styles.items(), *levels.items()]}
    legend = dict(list(legend.items())[:LEGEND_ROWS])
    columns = len(panels) if len(panels) <= 3 else 2 if len(panels) == 4 else 3
    rows = math.ceil(len(panels) / columns)

    # Margins are set in inches: an automatic layout would draw everything twice more.
    wide, high = {1: (4.6, 3.2), 2: (3.4, 2.9)}.get(len(panels), (3.0, 2.1))
    between = 0.7 if any(panel.y_label for panel in panels) else 0.45
    titles = [_wrap(panel.title, int(wide * 15)) for panel in panels]
    above, below, left = 0.15 + 0.16 * max(len(t.splitlines()) for t in titles), 0.5, 0.65
    key_lines = "\n".join(legend).splitlines()
    right = 0.75 + 0.072 * max(map(len, key_lines))
    width = left + columns * wide + (columns - 1) * between + right
    height = max(rows * (above + high + below), above + 0.19 * len(key_lines) + 0.1)
    figure = Figure(figsize=(width, height))
    figure.subplots_adjust(
        left / width, below / height, 1 - right / width, 1 - above / height,
        wspace=between / wide, hspace=(above + below) / high,
    )  # fmt: skip
    for index, (panel, title) in enumerate(zip(panels, titles, strict=True)):
        axes = figure.add_subplot(rows, columns, index + 1, title=title, xlabel=chart.x_label)
        axes.set_ylabel(panel.y_label or ("" if index % columns else chart.y_label))
        _draw_panel(axes, chart, panel, styles)
    corner = 1 - (right - 0.05) / width, 1 - above / height
    handles = [Line2D([], [], **style) for style in legend.values()]
    figure.legend(handles, list(legend), loc="upper left", bbox_to_anchor=corner)
    return figure


def _styles(chart: Chart, panels: Sequence[Panel]) -> dict[str, dict[str, Any]]:
    cells = {line.cell.label: line.cell for panel in panels for line in panel.lines}
    styles = {}
    for variants in group(cells.values(), lambda cell: cell["model"]).values():
        for index, cell in enumerate(variants):
            style: dict[str, Any] = look(cell["model"], cell["family"])
            fill, dashes = divmod(index, len(DASHES))
            style |= {"linestyle": DASHES[dashes], "fillstyle": FILLS[fill % len(FILLS)]}
            style |= STANDS_OUT if cell.label.endswith(YOURS) else {}
            styles[cell.label] = style if chart.markers else style | {"markevery": [-1]}
    return styles


def _draw_panel(axes: Axes, chart: Chart, panel: Panel, styles: dict[str, Any]) -> None:
    for line in panel.behind:
        xs = sorted(line.points)
        axes.plot(xs, [line.points[x].mean for x in xs], color="0.87", linewidth=0.8, zorder=0.9)
    for line in panel.lines:
        _draw_line(axes, line.points, styles[line.cell.label])
    for name, level in panel.levels.items():
        if not isinstance(level, dict):
            axes.axhline(level, zorder=1, **LEVELS[name])
        elif len(set(level.values())) == 1:
            axes.axhline(max(level.values()), zorder=1, **LEVELS[name])
        elif level:
            axes.plot(*zip(*sorted(level.items()), strict=True), zorder=1, **LEVELS[name])
    if panel.in_pairs:
        _pairs_axis(axes)
    elif chart.is_share:
        axes.set_ylim(-0.03, 1.04)
    axes.grid(axis="y", color="0.92", linewidth=0.6)
    axes.set_axisbelow(True)
    if panel.names:
        axes.set_xticks(range(len(panel.names)), [name.replace(" ", "\n") for name in panel.names])
        axes.set(xlim=(-0.4, len(panel.names) - 0.6), xlabel="")
        axes.tick_params("x", labelsize=min(9, 50 / sum(map(len, panel.names)) ** 0.5))
    elif chart.log_x:
        log_ticks(axes, sorted({x for line in [*panel.lines, *panel.behind] for x in line.points}))


def _draw_line(axes: Axes, points: Points, style: dict[str, Any]) -> None:
    """The means, each seed as a dot, and an arrowhead above a mean that is a lower bound."""
    xs, colour = sorted(points), style["color"]
    axes.plot(xs, [points[x].mean for x in xs], **style)
    if seeds := [(x, y) for x in xs if len(points[x].seeds) > 1 for y in points[x].seeds]:
        axes.plot(*zip(*seeds, strict=True), color=colour, **SEEDS)
    if bounds := [(x, 1.12 * points[x].mean) for x in xs if points[x].at_least]:
        axes.plot(*zip(*bounds, strict=True), color=colour, **AT_LEAST)


def _pairs_axis(axes: Axes) -> None:
    """Logarithmic from 1 up, with room below for a model that holds none."""
    most = max(2, axes.dataLim.ymax)
    axes.set_yscale("symlog", base=2, linthresh=1, linscale=0.3)
    ticks = [0, *(2**n for n in range(int(math.log2(most)) + 1))]
    axes.set_yticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.set_ylim(-0.2, 1.25 * most)


def log_ticks(axes: Axes, xs: Sequence[float]) -> None:
    """At the values themselves if they are few and apart; otherwise at round numbers."""
    axes.set_xscale("log")
    axes.minorticks_off()
    span = math.log10(xs[-1] / xs[0])
    if len(xs) <= 7 and all(np.diff(np.log10(xs)) > span / 8):
        axes.set_xticks(xs)
    else:
        axes.xaxis.set_major_locator(
            ticker.LogLocator(subs=(1,) if span > 2.5 else (1, 3) if span > 1.2 else (1, 2, 5))
        )
    large = ticker.EngFormatter(sep="")
    axes.xaxis.set_major_formatter(
        lambda x, _: large(x) if x >= 1000 and x % 100 == 0 else f"{x:,.7g}"
    )


def _wrap(text: str, width: int) -> str:
    return "\n".join(textwrap.fill(line, width, max_lines=4) for line in text.splitlines())
