"""Many runs: planned, and then carried out by local workers or by Slurm."""

from collections import Counter
from collections.abc import Iterable, Sequence

from zoology_bench.config.request import Request
from zoology_bench.config.schema import SlurmSettings
from zoology_bench.errors import require
from zoology_bench.records.record import Record
from zoology_bench.records.summary import split_facts
from zoology_bench.runs.owners import this_process
from zoology_bench.runs.plan import Planned, plan, slurm_settings
from zoology_bench.runs.reuse import prepare, reuse, say_what_changed
from zoology_bench.runs.workers import run_all
from zoology_bench.terminal import console, print_facts, progress_bar


def plan_sweep(request: Request) -> tuple[list[Planned], SlurmSettings | None]:
    """Every run, checked; and the cluster's settings, if they are to go to one."""
    points = request.points()
    slurm = slurm_settings(request.composer, points)
    require(
        not (slurm and request.sets_launcher), "hydra.* settings are for local sweeps. Use slurm.*."
    )
    runs = list(progress_bar("checking", plan(request.composer, points), len(points)))
    require(
        len({run.folder.path.parent for run in runs}) == 1,
        "A sweep has one folder: runs_dir and sweep cannot vary.",
    )
    return runs, slurm


def announce(runs: Sequence[Planned], todo: Sequence[Planned]) -> None:
    """Prints the data's splits, how many runs are left, and why any are to be done again."""
    for splits in dict.fromkeys(tuple(split_facts(run.checked.outline).items()) for run in runs):
        if splits:
            print_facts(dict(splits))
    counts = f"{len(runs) - len(todo)} reused, {len(todo)} to run"
    console.print(f"{len(runs)} runs in {runs[0].folder.path.parent}: {counts}.")
    if todo:
        say_what_changed(todo)


def carry_out(runs: Sequence[Planned], slurm: SlurmSettings | None, workers: int | None) -> bool:
    """Runs what is missing. False if that is left to a queue."""
    todo = [run for run in runs if not reuse(run)]
    announce(runs, todo)
    if todo and slurm:
        from zoology_bench.runs.submit import submit_missing, wait  # submitit is slow to import

        submit_missing(todo, slurm)
        if not slurm.wait:
            return False
        wait(todo)
    elif todo:
        prepare(todo, this_process())
        ended = []
        with progress_bar("sweep", total=len(todo), keep=True) as bar:
            for record in run_all(runs, todo, workers):
                ended.append(record)
                bar.set_postfix_str(outcomes(ended), refresh=False)
                bar.update()
    return True


def outcomes(records: Iterable[Record]) -> str:
    """`3 solved, 1 failed`"""
    counts = Counter(record.outcome or record.status for record in records)
    return ", ".join(f"{count} {name}" for name, count in counts.most_common())
