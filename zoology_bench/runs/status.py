"""Where each run of a sweep stands, from its folder and from Slurm's queue."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import timedelta
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from zoology_bench.errors import require
from zoology_bench.records.folder import RunFolder, walk
from zoology_bench.records.record import DamagedRecord
from zoology_bench.runs.owners import Owners, read_owners

STATES = ("done", "running", "waiting", "failed", "lost")
UNDER_WAY = ("running", "waiting")


class Standing(NamedTuple):
    """Where one run stands."""

    folder: RunFolder
    state: str
    note: str = ""
    spent: float = 0.0  # seconds
    needs: float | None = None  # seconds in all, at its pace and its full budget
    ending: bool = False  # its job is being cancelled, preempted or requeued


def run_folders(root: Path) -> list[RunFolder]:
    """Every run at or under `root`."""
    found = [folder for folder in walk(root) if folder.is_run()]
    require(bool(found), f"There are no runs in {root}.")
    return found


def standings(folders: Iterable[RunFolder]) -> list[Standing]:
    """At one moment."""
    owners = Owners()
    return [_standing(folder, owners) for folder in folders]


def seconds_left(runs: Sequence[Standing]) -> float | None:
    """As if as many ran at once as do now, and each took as long as its model's finished runs."""
    done, running = ([run for run in runs if run.state == s] for s in ("done", "running"))
    paces = [(_model(run), run.needs) for run in done or running if run.needs]
    if not running or not paces:
        return None
    usual = {m: fmean(t for model, t in paces if model == m) for m in dict(paces)}
    overall = fmean(seconds for _, seconds in paces)
    left = [
        max(0.0, (run.needs or usual.get(_model(run), overall)) - run.spent)
        for run in runs
        if run.state in UNDER_WAY
    ]
    return max(*left, sum(left) / len(running))


def tally(runs: Sequence[Standing]) -> str:
    """`3 done, 2 running; about 0:01:00 left`"""
    counts, left = Counter(run.state for run in runs), seconds_left(runs)
    text = ", ".join(f"{counts[state]} {state}" for state in STATES if counts[state])
    return text + ("" if left is None else f"; about {timedelta(seconds=round(left))} left")


def _model(run: Standing) -> str:
    return run.folder.path.name.partition("-")[0]


def _standing(folder: RunFolder, owners: Owners) -> Standing:
    # The result is read last: a run that ends meanwhile must not look lost.
    noted = [] if folder.result.exists() else read_owners(folder)
    doing, busy = next(filter(None, map(owners.state, noted)), None), folder.is_busy()
    try:
        record = folder.read_result()
    except DamagedRecord as damage:
        return Standing(folder, "lost", f"its result.json is damaged: {damage}")
    except FileNotFoundError:
        pass
    else:
        if record.status == "failed":
            return Standing(folder, "failed", str(record.error))
        return Standing(folder, "done", needs=record.wall_seconds)
    note, spent, needs = _pace(folder)
    ending = "completing" in (doing or "")
    if busy:
        return Standing(folder, "running", note, spent, needs, ending)
    if doing:
        return Standing(folder, "waiting", doing, spent, needs, ending)
    if noted and (last := noted[-1]).log:
        return Standing(folder, "lost", f"job {last.job} ended without a result; see {last.log}")
    where = f" on {last.host}" if noted and last.host else ""
    return Standing(folder, "lost", f"its command{where} has stopped; given again, it goes on")


def _pace(folder: RunFolder) -> tuple[str, float, float | None]:
    try:
        curve, budget = folder.read_curve(), folder.read_config()["train"]["steps"]
        step, seconds, recall = (curve[name][-1] for name in ("step", "seconds", "valid_recall"))
    except OSError, ValueError, LookupError:
        return "", 0.0, None
    return f"step {step:,.0f} of {budget:,}, recall {recall:.3f}", seconds, seconds * budget / step
