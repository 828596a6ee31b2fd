"""Who has undertaken a run: a Slurm job, or a sweep on some machine. And are they still there?"""

import json
import os
import socket
import subprocess
from functools import cached_property
from typing import NamedTuple

import psutil

from zoology_bench.errors import InputError, one_line, require
from zoology_bench.runs.record import RunFolder, write_json


class Claim(NamedTuple):
    """A job's name, id and log; or a host, and a process's id and start time."""

    owner: str
    id: str
    log: str | None = None


def own_claim() -> Claim:
    return Claim(socket.gethostname(), _process_id(os.getpid()))


def write_claim(folder: RunFolder, claim: Claim) -> None:
    write_json(folder.claim, claim._asdict())


def read_claim(folder: RunFolder) -> Claim | None:
    try:
        return Claim(**json.loads(folder.claim.read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


class Claimants:
    """One moment's view. Slurm is asked at most once, and only about runs that were submitted."""

    def state(self, claim: Claim | None) -> str | None:
        """What the claimant is doing; None if it is gone."""
        if claim is None:
            return None
        if claim.log:
            return self._queue.get((claim.owner, claim.id))
        try:
            alive = _process_id(int(claim.id.partition("@")[0])) == claim.id
        except psutil.Error:
            return None
        return "in a local sweep" if alive and claim.owner == socket.gethostname() else None

    @cached_property
    def _queue(self) -> dict[tuple[str, str], str]:
        # The name guards against an id that Slurm has given out again.
        text = ask_slurm("squeue", "--all", "--array", "--noheader", "--format=%i|%T|%r|%j")
        rows = (line.split("|", 3) for line in text.splitlines() if line.count("|") >= 3)
        return {
            (name, job): state.lower() + f" ({reason})" * (reason != "None")
            for job, state, reason, name in rows
        }


def ask_slurm(*command: str) -> str:
    # A user's own SQUEUE_STATES, say, would hide jobs.
    env = {key: value for key, value in os.environ.items() if not key.startswith("SQUEUE_")}
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, env=env)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InputError(f"Cannot ask Slurm: `{command[0]}` fails ({one_line(error)}).") from error
    require(done.returncode == 0, f"Cannot ask Slurm:\n{(done.stderr or done.stdout).strip()}")
    return done.stdout


def _process_id(pid: int) -> str:
    process = psutil.Process(pid)
    return "" if process.status() == psutil.STATUS_ZOMBIE else f"{pid}@{process.create_time():.0f}"
