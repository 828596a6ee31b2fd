"""Show which runs under a folder are done, running, waiting, failed or lost.

A lost run has no result, and no job or process that will give it one. The sweep's own command
takes up failed and lost runs again.
"""

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from zoology_bench.runs.status import Standing

SHOWN = 20


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR")
    parser.add_argument("--all", action="store_true", help=f"list more than {SHOWN} of a kind")


def run(args: Namespace) -> int:
    from zoology_bench.runs.status import run_folders, standings

    show(standings(run_folders(args.directory)), None if args.all else SHOWN)
    return 0


def tally(runs: Sequence["Standing"]) -> str:
    from zoology_bench.runs.status import STATES, seconds_left

    counts, left = Counter(run.state for run in runs), seconds_left(runs)
    text = ", ".join(f"{counts[state]} {state}" for state in STATES if counts[state])
    return text + (f"; about {timedelta(seconds=round(left))} left" if left is not None else "")


def show(runs: Sequence["Standing"], most: int | None = SHOWN) -> None:
    from zoology_bench.cli.terminal import console

    waiting = Counter(run.note for run in runs if run.state == "waiting")
    for state in ("running", "waiting", "failed", "lost"):
        lines = [
            f"{run.folder.path}: {run.note}".rstrip(": ") for run in runs if run.state == state
        ]
        lines = [f"{n}: {why}" for why, n in waiting.items()] if state == "waiting" else lines
        if lines:
            console.print(state.capitalize(), style="bold")
            console.print("\n".join(f"  {line}" for line in lines[:most]))
        if most and len(lines) > most:
            console.print(f"  and {len(lines) - most} more; --all lists them")
    console.print(f"{len(runs)} runs: {tally(runs)}.", style="bold")
