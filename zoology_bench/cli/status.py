"""Show which runs under a folder are done, running, waiting, failed or lost.

A lost run has no result, and no job or process that will give it one. The sweep's own command
takes up failed and lost runs again.
"""

from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path

SHOWN = 20


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR")
    parser.add_argument("--all", action="store_true", help=f"list more than {SHOWN} of a kind")


def run(args: Namespace) -> int:
    from zoology_bench.runs.status import run_folders, standings, tally
    from zoology_bench.terminal import console

    runs = standings(run_folders(args.directory))
    for state in ("running", "waiting", "failed", "lost"):
        same = [run for run in runs if run.state == state]
        if state == "waiting":
            lines = [f"{n}: {why}" for why, n in Counter(run.note for run in same).items()]
        else:
            lines = [f"{run.folder.path}: {run.note}".rstrip(": ") for run in same]
        shown = lines if args.all else lines[:SHOWN]
        if lines:
            console.print(state.capitalize(), style="bold")
            console.print("\n".join(f"  {line}" for line in shown))
        if len(lines) > len(shown):
            console.print(f"  and {len(lines) - len(shown)} more; --all lists them")
    console.print(f"{len(runs)} runs: {tally(runs)}.", style="bold")
    return 0
