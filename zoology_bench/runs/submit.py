"""Submitting those runs of a sweep that no job has yet, and waiting for them."""

import shlex
import time
from collections.abc import Sequence

from filelock import FileLock

from zoology_bench.config.schema import SlurmSettings
from zoology_bench.errors import InputError
from zoology_bench.runs.plan import Planned
from zoology_bench.runs.reuse import prepare
from zoology_bench.runs.slurm import array_limit, require_fit, submit
from zoology_bench.runs.status import UNDER_WAY, Standing, standings, tally
from zoology_bench.terminal import console, print_facts, progress_bar

POLL_SECONDS, SETTLE_SECONDS, DOUBTS = 10, 180, 8


def submit_missing(todo: Sequence[Planned], slurm: SlurmSettings) -> None:
    """Prints what was submitted, and how to follow it."""
    require_fit(todo, slurm)
    limit, sweep = array_limit(), todo[0].folder.path.parent
    with FileLock(sweep / ".submitting"):
        states = _settled(todo)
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


def _settled(todo: Sequence[Planned]) -> list[Standing]:
    """A job that is ending may have been cancelled, or may be on its way back into the queue."""
    for attempt in range(SETTLE_SECONDS // 2):
        states = standings(run.folder for run in todo)
        if not any(run.ending for run in states):
            return states
        if not attempt:
            console.print("Some of their jobs are ending. Waiting to see what becomes of them.")
        time.sleep(2)
    raise InputError("Some jobs are still ending. Nothing was submitted; try again later.")


def wait(todo: Sequence[Planned]) -> None:
    """Until every run has ended, or seems lost."""
    with progress_bar("sweep", total=len(todo), keep=True) as bar:
        doubts = 0
        # Slurm fails to answer now and then, and a shared disk can show a result late.
        while doubts < DOUBTS:
            time.sleep(POLL_SECONDS)
            try:
                states = standings(run.folder for run in todo)
            except InputError:
                doubts += 1
                continue
            left = sum(run.state in UNDER_WAY for run in states)
            bar.set_postfix_str(tally(states), refresh=False)
            bar.update(len(todo) - left - bar.n)
            if all(run.state in ("done", "failed") for run in states):
                return
            doubts = 0 if left else doubts + 1
