"""A row of a task in the terminal: its tokens, their roles below, and the targets below those."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
from rich.text import Text

from zoology_bench.tasks.base import Task
from zoology_bench.tasks.examples import IGNORE, Examples, Role
from zoology_bench.terminal import console

LOOKS: dict[Any, tuple[str, str]] = {
    Role.KEY: ("k", "cyan"),
    Role.VALUE: ("v", "yellow"),
    Role.QUERY: ("q", "bold cyan"),
    Role.MARKER: ("m", "magenta"),
    Role.PADDING: ("p", "dim"),
}
HEADS = ("input", "role", "target")
MARGIN, RUN = 8, 4  # so many equal, idle tokens are shown as one
Column = tuple[Text, Text, Text]


def legend(task: Task, examples: Examples) -> str:
    """What the marks under these rows mean."""
    roles, meanings = task.marks(examples)
    used = [] if roles is None else np.unique(roles).tolist()
    marks = (f"{mark} {meanings[role]}" for role, (mark, _) in LOOKS.items() if role in used)
    return ", ".join(marks)


def print_row(task: Task, examples: Examples, row: int) -> None:
    """Prints one row, wrapped to the terminal's width."""
    blocks: list[list[Column]] = [[]]
    room = console.width - MARGIN
    for column in _columns(task, examples, row):
        if blocks[-1] and sum(map(_width, [*blocks[-1], column])) > room:
            blocks.append([])
        blocks[-1].append(column)
    console.print(f"\nRow {row + 1}", style="bold")
    for block in blocks:
        for index, head in enumerate(HEADS):
            line = Text.assemble((f"{head:{MARGIN}}", "dim"))
            for column in block:
                line += column[index] + " " * (_width(column) - len(column[index]))
            line.rstrip()
            if len(line) > MARGIN:
                console.print(line)
        if block is not blocks[-1]:
            console.print()


def _width(column: Column) -> int:
    return 1 + max(map(len, column))


def _columns(task: Task, examples: Examples, row: int) -> Iterator[Column]:
    inputs, spell = examples.inputs[row].tolist(), task.spell
    marks, _ = task.marks(examples)
    roles = [None] * len(inputs) if marks is None else marks[row].tolist()
    for (token, role, target), run in groupby(
        zip(inputs, roles, examples.targets[row].tolist(), strict=True)
    ):
        (mark, style), times = LOOKS.get(role, ("", "")), len(list(run))
        answer = Text("" if target == IGNORE else spell(target), "bold green")
        if times >= RUN and target == IGNORE and role in (Role.PLAIN, Role.PADDING):
            yield Text(f"({spell(token)} x{times})", "dim"), Text(mark, style), answer
        else:
            yield from [(Text(spell(token), style), Text(mark, style), answer)] * times
