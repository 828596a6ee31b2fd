"""Printing, in a terminal, a log file or a notebook. Users' names are text, never markup."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from tqdm import tqdm

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, force_jupyter=False)


def print_facts(facts: Mapping[str, Any]) -> None:
    """A line for each: its name, and then the fact."""
    for name, fact in facts.items():
        console.print(f"{name:11} ", style="bold", end="")
        console.print(fact)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]], title: str = "") -> None:
    """Each cell is printed as text."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    if title:
        console.print(f"\n{title}", style="bold")
    # In a file or a pipe there is no edge to wrap at.
    wide = Console(markup=False, emoji=False, width=400, force_jupyter=False, quiet=console.quiet)
    (console if console.is_terminal else wide).print(table)


def progress_bar(
    what: str, items: Iterable[Any] | None = None, total: int | None = None, *, keep: bool = False
) -> tqdm[Any]:
    """In a log file, a bar is written seldom, and only if it is one to `keep`."""
    live = console.is_terminal or "ipykernel" in sys.modules
    return tqdm(
        items,
        f"{what:11}",
        total,
        leave=keep,
        file=sys.stdout,
        delay=0 if live else 1e-9,  # no empty bar at the start
        mininterval=0.5 if live else 60,
        disable=console.quiet or not (live or keep),
        bar_format="{desc} {bar:20} {n_fmt}/{total_fmt} {elapsed}{postfix}",
    )


@contextmanager
def quietly(quiet: bool) -> Iterator[None]:
    """If `quiet`, nothing is printed meanwhile."""
    before, console.quiet = console.quiet, quiet
    try:
        yield
    finally:
        console.quiet = before
