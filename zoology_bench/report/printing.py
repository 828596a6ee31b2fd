"""A report in the terminal."""

from zoology_bench.report.formats import by_task
from zoology_bench.report.ladder import GAP
from zoology_bench.report.write import Report
from zoology_bench.terminal import console, print_table

SHOWN_ROWS, SHOWN_CAUTIONS = 120, 8


def print_report(report: Report) -> None:
    """Its tables and its cautions."""
    for table in reversed(report.tables):  # the headline comes last, where the eye is
        if len(table.words) > SHOWN_ROWS:
            console.print(f"\n{table.title}: {len(table.words):,} rows, in {table.name}.md")
            continue
        for task, words in by_task(table).items():
            print_table(list(words.columns), words.values.tolist(), f"{table.title} on {task}")
    for kind, items in report.cautions.items():
        console.print(f"\n{kind} ({len(items)})", style="yellow")
        for item in items[:SHOWN_CAUTIONS]:
            console.print(f"  {item}")
        if len(items) > SHOWN_CAUTIONS:
            console.print(f"  and {len(items) - SHOWN_CAUTIONS} more, in the report")
    console.print(f"\nReport: {report.page}")


def print_conclusion(report: Report) -> None:
    """If it has one."""
    if report.conclusion:
        console.print(f"\n{report.conclusion}", style="bold")
        console.print(f"Figure: {report.page.with_name(f'{GAP}.png')}")
