"""A folder of runs to its report: tables, figures, and one page with all of them."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from itertools import islice
from pathlib import Path
from typing import Any

import jinja2
import matplotlib as mpl

from zoology_bench.errors import require, unknown
from zoology_bench.records.aggregate import make_cells
from zoology_bench.records.code_history import newest_code
from zoology_bench.records.outputs import write_outputs
from zoology_bench.records.record import SHORT_NAMES, Record
from zoology_bench.records.results import PACK, PAGE, REPORT, pack, read_results
from zoology_bench.report import drawing, formats, tables
from zoology_bench.report.cautions import cautions
from zoology_bench.report.charts import charts
from zoology_bench.report.ladder import at_load, capacity_table, conclusion, ladder_charts
from zoology_bench.report.language import language, language_charts
from zoology_bench.report.leaderboard import REFUSED, board, board_charts, board_table
from zoology_bench.report.mad import mad
from zoology_bench.report.slices import parts
from zoology_bench.training.capacity import HELD
from zoology_bench.training.outcome import SOLVED

MAX_PANELS = 12
FORMATS = {"csv": formats.as_csv, "md": formats.as_markdown, "tex": formats.as_latex}


@dataclass(frozen=True)
class Report:
    """What was written, for the terminal and for W&B."""

    page: Path
    tables: list[tables.Table]
    cautions: dict[str, list[str]]
    conclusion: str  # empty unless attention and a convolution met on a ladder


def write_report(
    root: Path,
    out: Path | None = None,
    threshold: float | None = None,
    only: Mapping[str, Sequence[Any]] | None = None,
    load: int | None = None,
    all_code: bool = False,
) -> Report:
    """`only` keeps the runs whose columns have the given values.

    Where one recall stands for a ladder, it is the recall at `load`. Of each model, only the
    runs of its newest code are shown, unless `all_code`.
    """
    results = read_results(root)
    damage = f" {results.damaged[0]}" if results.damaged else ""
    require(bool(results.records), f"No readable run records in {root}.{damage}")
    results.records = _matching(results.records, only or {})
    if not all_code:
        results.records, results.older = newest_code(results.records)
    cells = make_cells(results.records)
    ladders = [cell for cell in cells if cell.on_ladder]
    require(load is None or bool(ladders), "--load is for runs of task=mqar_ladder.")
    at_one_load = [at_load(cell, load) for cell in ladders]
    threshold = threshold or (HELD if len(ladders) == len(cells) else SOLVED)
    ranked = board(cells)
    notes = {REFUSED: ranked.refused} if ranked.refused else {}
    notes |= cautions(results, cells, threshold)
    texts, recalls = [c for c in cells if c.on_loss], [c for c in cells if not c.on_loss]
    single = [cell for cell in recalls if not cell.on_ladder]
    out = out or root / REPORT

    # A table or figure that has nothing to show must not survive from an earlier report.
    files: dict[str, bytes | None] = {}
    made = []
    for table in (
        board_table(ranked),
        capacity_table(ladders),
        tables.headline([*single, *at_one_load], threshold),
        language(texts),
        mad(recalls),
        tables.summary([*single, *at_one_load]),
        parts(recalls),
        tables.evaluations(cells),
    ):
        for suffix, render in FORMATS.items():
            files[f"{table.name}.{suffix}"] = render(table).encode() if len(table.words) else None
        made += [table] if len(table.words) else []
    figures = []
    for chart in (
        *board_charts(ranked),
        *ladder_charts(ladders, load),
        *charts(recalls, at_one_load),
        *language_charts(texts),
    ):
        panels = list(islice(chart.panels, MAX_PANELS + 1))
        if len(panels) > MAX_PANELS:
            cut = f"Only the first {MAX_PANELS} panels are drawn; pick others with key=value"
            notes.setdefault(cut, []).append(chart.name)
        with mpl.rc_context(drawing.STYLE):
            figure = drawing.draw(chart, panels[:MAX_PANELS]) if panels else None
            files |= drawing.pictures(chart.name, figure)
        if png := files[f"{chart.name}.png"]:
            figures.append((chart, base64.b64encode(png).decode()))

    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True).render(
        title=root.resolve().name,
        runs=len(results.records),
        conclusion=(verdict := conclusion(ladders)),
        cautions=notes,
        tables=made,
        figures=figures,
        by_task=formats.by_task,
    )
    files |= {PAGE: page.encode(), PACK: pack(results.records).encode()}
    write_outputs("report", out, files, results.packs)
    return Report(out / PAGE, made, notes, verdict)


def _matching(records: list[Record], only: Mapping[str, Sequence[Any]]) -> list[Record]:
    for key, values in only.items():
        key = SHORT_NAMES.get(key, key)
        columns = {column for record in records for column in record}
        if key not in columns:
            raise unknown("column", key, columns)
        records = [record for record in records if record.get(key) in values]
        require(bool(records), f"No run has {key}={','.join(map(str, values))}.")
    return records
