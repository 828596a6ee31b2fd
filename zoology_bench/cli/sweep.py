"""A sweep in the terminal: validation, one progress bar, a summary, and the report."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from zoology_bench.cli.report import conclude, show
from zoology_bench.cli.terminal import console, print_table, progress_bar
from zoology_bench.errors import require
from zoology_bench.runs.claims import own_claim
from zoology_bench.runs.compose import Composer
from zoology_bench.runs.grid import Settings
from zoology_bench.runs.logs import captured_logs
from zoology_bench.runs.mirror import guarded
from zoology_bench.runs.plan import Run, plan, prepare
from zoology_bench.runs.record import Record
from zoology_bench.runs.schema import SlurmSettings
from zoology_bench.runs.status import standings

POLL_SECONDS = 0.5


def run(
    composer: Composer,
    points: list[Settings],
    launcher: Sequence[str],
    slurm: SlurmSettings | None,
    *,
    dry: bool,
) -> int:
    runs = _validated(composer, points)
    sweep = runs[0].folder.path.parent
    require(
        all(run.folder.path.parent == sweep for run in runs),
        "A sweep has one folder: runs_dir and sweep cannot vary.",
    )
    ended = _carry_out(runs, launcher, slurm, dry)
    return _conclude(runs, sweep) if ended and not dry else 0


def _validated(composer: Composer, points: list[Settings]) -> list[Run]:
    with progress_bar(transient=True) as bar:
        line = bar.add_task("validating", note="")
        return list(bar.track(plan(composer, points), len(points), task_id=line))


def _carry_out(
    runs: Sequence[Run], launcher: Sequence[str], slurm: SlurmSettings | None, dry: bool
) -> bool:
    """Runs what is missing. False if that is left for later: in a queue, or by a dry run."""
    todo = [run for run in runs if not (run.folder.kept_result() if dry else run.reuse())]
    if dry:
        _print_grid(runs, todo)
    tally = f"{len(runs) - len(todo)} reused, {len(todo)} to run"
    console.print(f"{len(runs)} runs in {runs[0].folder.path.parent}: {tally}.")
    if dry or not todo:
        return not todo
    if slurm:
        from zoology_bench.cli.submit import submit_missing, wait

        submit_missing(todo, slurm)
        if slurm.wait:
            wait(todo)
        return slurm.wait
    from zoology_bench.runs.launch import launch

    prepare(todo, own_claim())
    with _watching(todo):
        launch(runs, todo, launcher)
    return True


def _conclude(runs: Sequence[Run], sweep: Path) -> int:
    from zoology_bench.analysis.publish import publish
    from zoology_bench.analysis.report import write_report

    records = [run.folder.read_result() for run in runs if run.folder.result.exists()]
    if records:
        show(report := write_report(sweep))
        if (logger := runs[0].config["logger"])["mode"] != "disabled":
            with captured_logs(report.page.with_name("wandb.log")), guarded():
                publish(report, logger, sweep.name)
    console.print(f"\n{len(runs)} runs: {_tally(records) or 'no results'}.", style="bold")
    bad = [run for run in standings(run.folder for run in runs) if run.state != "done"]
    for folder, state, note, *_ in bad:
        console.print(f"{state.capitalize()}: {note}\n  see {folder.log}")
    if records:
        conclude(report)
    return int(bool(bad))


def _print_grid(runs: Sequence[Run], todo: Sequence[Run]) -> None:
    keys = [k for k in dict.fromkeys(k for run in runs for k in run.varied) if k != "model.d_model"]
    waiting = {run.folder for run in todo}
    rows = (
        [
            *(run.varied.get(key, "") for key in keys),
            run.config["model"]["d_model"],
            f"{run.size['params_total']:,}",
            "to run" if run.folder in waiting else "done",
            run.folder.path.name,
        ]
        for run in runs
    )
    print_table([*keys, "width", "parameters", "state", "folder"], rows)


def _tally(records: Iterable[Record]) -> str:
    counts = Counter(record["outcome"] or record["status"] for record in records)
    return ", ".join(f"{count} {name}" for name, count in counts.most_common())


@contextmanager
def _watching(runs: Sequence[Run]) -> Iterator[None]:
    """Progress is read from the disk, so it works under any launcher."""
    waiting, records, over = [run.folder for run in runs], list[Record](), threading.Event()

    def poll() -> None:
        for folder in [folder for folder in waiting if folder.result.exists()]:
            waiting.remove(folder)
            records.append(folder.read_result())
        bar.update(line, completed=len(records), note=_tally(records))

    def watch() -> None:
        while not over.wait(POLL_SECONDS * (1 + len(waiting) // 500)):
            poll()

    with progress_bar() as bar:
        line = bar.add_task("sweep", total=len(runs), note="")
        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            yield
        finally:
            over.set()
            watcher.join()
            poll()
