"""A table as CSV, Markdown and LaTeX. In each, users' names stay text."""

import re

import pandas as pd

from zoology_bench.records.aggregate import group
from zoology_bench.report.tables import Table


def by_task(table: Table) -> dict[str, pd.DataFrame]:
    """The readable form, split by its long first column."""
    rows = group(range(len(table.words)), table.words["task"].tolist().__getitem__)
    return {task: table.words.iloc[index].drop(columns="task") for task, index in rows.items()}


def as_csv(table: Table) -> str:
    """The numbers. No cell can be taken for a formula."""

    def inert(cell: object) -> object:
        is_formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{cell}" if is_formula else cell

    return table.numbers.map(inert).convert_dtypes().to_csv(index=False, float_format="%.8g")


def as_markdown(table: Table) -> str:
    """The readable form, with a table for each task."""

    def escape(text: str) -> str:
        # An underscore inside a word is plain text already.
        return re.sub(r"[\\`*<>|&$~!]|\](?=[(\[])|\b_|_\b", r"\\\g<0>", " ".join(text.split()))

    parts = [
        f"{escape(task)}\n\n{words.map(escape).to_markdown(index=False, disable_numparse=True)}"
        for task, words in by_task(table).items()
    ]
    return "\n\n".join([f"### {table.title}", *parts, table.caption]) + "\n"


def as_latex(table: Table) -> str:
    """One booktabs tabular per task."""
    parts = []
    for task, words in by_task(table).items():
        tabular = words.to_latex(index=False, escape=True)
        for character, command in {"<": "textless", ">": "textgreater", "|": "textbar"}.items():
            tabular = tabular.replace(character, f"\\{command}{{}}")
        parts.append(f"% {' '.join(task.split())}\n{tabular}")
    return "\n".join(parts)
