"""Tables and figures from the runs under a folder, written to DIR/report/.

report runs/gap
report runs/gap --load 32 model=attention,hyena
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from zoology_bench.errors import require

if TYPE_CHECKING:
    from zoology_bench.analysis.report import Report

SHOWN_ROWS, SHOWN_CAUTIONS = 120, 8


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR")
    parser.add_argument("only", nargs="*", metavar="key=value", help="keep only such runs")
    parser.add_argument(
        "--threshold", type=float, help="the headline's recall: 0.99, or 0.9 on a ladder"
    )
    parser.add_argument(
        "--load", type=int, help="the pairs at which a ladder's recall is shown (16)"
    )
    parser.add_argument("--out", type=Path, help="write here instead")


def run(args: Namespace) -> int:
    valid = args.threshold is None or 0 < args.threshold <= 1
    require(valid, f"--threshold {args.threshold} must be above 0 and at most 1.")
    require(args.load is None or args.load > 0, f"--load {args.load} must be at least 1.")
    from zoology_bench.analysis.report import write_report
    from zoology_bench.runs.catalog import Catalog
    from zoology_bench.runs.overrides import parse

    only = parse(args.only, Catalog()).values if args.only else {}
    show(report := write_report(args.directory, args.out, args.threshold, only, args.load))
    conclude(report)
    return 0


def show(report: "Report") -> None:
    from zoology_bench.analysis.formats import by_task
    from zoology_bench.cli.terminal import console, print_table

    for table in reversed(report.tables):  # the headline comes last, where the eye is
        if len(table.words) > SHOWN_ROWS:
            console.print(f"\n{table.title}: {len(table.words):,} rows, in {table.name}.md")
            continue
        for task, words in by_task(table).items():
            print_table(list(words.columns), words.values.tolist(), f"{table.title} on {task}")
    for kind, items in report.cautions.items():
        console.print(f"\n{kind} ({len(items)})", style="yellow")
        rest = [f"and {len(items) - SHOWN_CAUTIONS} more, in the report"] * (
            len(items) > SHOWN_CAUTIONS
        )
        for item in items[:SHOWN_CAUTIONS] + rest:
            console.print(f"  {item}")
    console.print(f"\nReport: {report.page}")


def conclude(report: "Report") -> None:
    from zoology_bench.analysis.ladder import GAP
    from zoology_bench.cli.terminal import console

    if report.conclusion:
        console.print(f"\n{report.conclusion}", style="bold")
        console.print(f"Figure: {report.page.with_name(f'{GAP}.png')}")
