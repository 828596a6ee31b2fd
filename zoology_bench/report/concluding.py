"""The end of a sweep: its report, on disk, on screen and in W&B; and the runs that went wrong."""

from collections.abc import Sequence

from zoology_bench.config.nested import Config
from zoology_bench.records.folder import RunFolder
from zoology_bench.report.printing import print_conclusion, print_report
from zoology_bench.report.wandb import publish
from zoology_bench.report.write import write_report
from zoology_bench.runs.status import standings
from zoology_bench.runs.sweep import outcomes
from zoology_bench.runs.wandb import guarded
from zoology_bench.terminal import console
from zoology_bench.training.logs import captured_logs


def conclude(folders: Sequence[RunFolder], logger: Config) -> None:
    """The report covers the sweep's whole folder, and so earlier runs in it too."""
    sweep = folders[0].path.parent
    records = [folder.read_result() for folder in folders if folder.result.exists()]
    if records:
        print_report(report := write_report(sweep))
        if logger["mode"] != "disabled":
            with captured_logs(report.page.with_name("wandb.log")), guarded():
                publish(report, logger, sweep.name)
    console.print(f"\n{len(folders)} runs: {outcomes(records) or 'no results'}.", style="bold")
    for run in standings(folders):
        if run.state != "done":
            console.print(f"{run.state.capitalize()}: {run.note}\n  see {run.folder.log}")
    if records:
        print_conclusion(report)
