"""A sweep on Slurm, in the terminal: what was submitted, how to follow it, and the wait."""

import shlex
import time
from collections.abc import Sequence

from filelock import FileLock

from zoology_bench.cli.status import tally
from zoology_bench.cli.terminal import console, print_facts, progress_bar
from zoology_bench.runs.plan import Run, prepare
from zoology_bench.runs.schema import SlurmSettings
from zoology_bench.runs.slurm import array_limit, submit
from zoology_bench.runs.status import UNDER_WAY, standings

POLL_SECONDS = 10


def submit_missing(todo: Sequence[Run], slurm: SlurmSettings) -> None:
    limit, sweep = array_limit(), todo[0].folder.path.parent
    with FileLock(sweep / ".submitting"):
        states = standings(run.folder for run in todo)
        new = [run for run, s in zip(todo, states, strict=True) if s.state in ("failed", "lost")]
        if len(new) < len(todo):
            console.print(f"{len(todo) - len(new)} of those are queued or running already.")
        facts = {}
        if new:
            prepare(new)
            array, jobs, logs = submit(new, slurm, limit)
            facts["submitted"] = f"{len(new)} runs in {jobs} jobs, as Slurm job {array}"
            facts |= {"logs": str(logs), "cancel": f"scancel {array}"}
    where = shlex.quote(str(sweep))
    print_facts(
        facts | {"follow": f"zoology-bench status {where}", "then": f"zoology-bench report {where}"}
    )


def wait(todo: Sequence[Run]) -> None:
    with progress_bar() as bar:
        line = bar.add_task("sweep", total=len(todo), note="")
        while True:
            states = standings(run.folder for run in todo)
            left = sum(run.state in UNDER_WAY for run in states)
            bar.update(line, completed=len(todo) - left, note=tally(states))
            if not left:
                return
            time.sleep(POLL_SECONDS)
