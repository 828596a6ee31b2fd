"""A sweep in the terminal: validation, one progress bar, a summary, and the report."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from zoology_bench.cli.report import show
from zoology_bench.cli.terminal import console, print_table, progress_bar
from zoology_bench.errors import require
from zoology_bench.runs.plan import Run, prepare
from zoology_bench.runs.record import Record

POLL_SECONDS = 0.5


def run(planning: Iterable[Run], points: int, launcher: Sequence[str], *, dry: bool) -> int:
    with progress_bar(transient=True) as bar:
        line = bar.add_task("validating", note="")
        runs = list(bar.track(planning, points, task_id=line))
    sweep = runs[0].folder.path.parent
    require(
        all(run.folder.path.parent == sweep for run in runs),
        "A sweep has one folder: runs_dir and sweep cannot vary.",
    )
    todo = [run for run in runs if not (run.folder.kept_result() if dry else run.reuse())]
    if dry:
        _print_grid(runs, todo)
    console.print(
        f"{len(runs)} runs in {sweep}: {len(runs) - len(todo)} reused, {len(todo)} to run."
    )
    if dry:
        return 0
    if todo:
        from zoology_bench.runs.launch import launch

        prepare(todo)
        with _watching(todo):
            launch(runs, todo, launcher)

    from zoology_bench.analysis.report import write_report

    records = [run.folder.read_result() for run in runs]
    show(write_report(sweep))
    console.print(f"\n{len(runs)} runs: {_tally(records)}.", style="bold")
    for run, record in zip(runs, records, strict=True):
        if record["status"] == "failed":
            console.print(f"Failed: {record['error']}\n  see {run.folder.log}")
    return int(any(record["status"] == "failed" for record in records))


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
