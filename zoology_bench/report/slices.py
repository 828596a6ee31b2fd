"""The table of a task's named parts: conditions, frequency bands, a mixture's settings."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import median_high

import pandas as pd

from zoology_bench.records.aggregate import Cell, estimate
from zoology_bench.records.record import Record
from zoology_bench.records.summary import wrong_kinds
from zoology_bench.report.tables import Table, interval_numbers, interval_words

LEARNED = 0.9


def parts(cells: Sequence[Cell]) -> Table:
    """A row for each architecture, width and named part."""
    numbers, words = [], []
    for cell in cells:
        for part, rows in cell.parts.items():
            recall, step = estimate([row["recall"] for row in rows]), _learned_at(cell, part)
            wrong: Counter[str] = Counter()
            for row in rows:
                wrong.update({key: n for key, n in row.items() if key.startswith("wrong")})
            name = {
                "task": cell.setting,
                "model": cell.label,
                "width": cell["d_model"],
                "part": part,
            }
            numbers.append(name | interval_numbers(recall) | {"learned_at": step} | wrong)
            words.append(
                name
                | {
                    "test recall": interval_words(recall),
                    f"{LEARNED} at step": f"{step:,}" if step else "",
                    "wrong answers": wrong_kinds(wrong),
                }
            )
    caption = (
        "Runs at the chosen learning rate. The step is the median over seeds of the first at "
        f"which validation recall was {LEARNED} or more. Wrong answers are pooled over seeds."
    )
    frames = pd.DataFrame(numbers), pd.DataFrame(words).astype(str)
    return Table("parts", "Recall by part", caption, *frames)


def curve(run: Record, column: str) -> list[tuple[float, float]]:
    """(step, value) at each validation; empty if the run has no such column."""
    columns = run.curve
    return list(zip(columns.get("step", []), columns.get(column, []), strict=False))


def recall_column(part: str) -> str:
    """The column of metrics.csv that has this part's recall."""
    return "valid_recall" if part == "all" else f"valid_recall/{part}"


def _learned_at(cell: Cell, part: str) -> float | None:
    column = recall_column(part)
    firsts = [
        next((step for step, recall in curve(run, column) if recall >= LEARNED), math.inf)
        for run in cell.runs
    ]
    return step if (step := median_high(firsts)) < math.inf else None
