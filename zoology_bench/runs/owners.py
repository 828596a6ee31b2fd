"""Who has undertaken a run: a Slurm job, or a sweep on some machine. And are they still there?"""

import json
import os
import socket
import subprocess
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import psutil

from zoology_bench.errors import InputError, one_line, require
from zoology_bench.files import write_json
from zoology_bench.records.folder import RunFolder


class Owner(NamedTuple):
    """A process that runs it itself; or a submission, which has no `process`."""

    job_name: str | None = None
    job: str | None = None
    log: str | None = None
    host: str | None = None
    process: str | None = None  # its id and start time


def this_process() -> Owner:
    """With its Slurm job, if it is in one."""
    env = os.environ
    task = env.get("SLURM_ARRAY_TASK_ID")
    job = f"{env['SLURM_ARRAY_JOB_ID']}_{task}" if task else env.get("SLURM_JOB_ID")
    return Owner(
        env.get("SLURM_JOB_NAME"), job, None, socket.gethostname(), _process_id(os.getpid())
    )


def write_owner(folder: RunFolder, owner: Owner) -> None:
    """One of each kind is kept: trying a queued run locally must not hide its job."""
    kept = [old for old in read_owners(folder) if bool(old.process) != bool(owner.process)]
    write_json(folder.owners, {"claims": [*kept, owner]})


def read_owners(folder: RunFolder) -> list[Owner]:
    """Empty if none is noted."""
    try:
        return [Owner(*fields) for fields in json.loads(folder.owners.read_bytes())["claims"]]
    except OSError, ValueError, TypeError, KeyError:
        return []


class Owners:
    """One moment's view. Slurm is asked once about each submission, and about nothing else."""

    def __init__(self) -> None:
        self._jobs = cache(_jobs_named)

    def state(self, owner: Owner) -> str | None:
        """What the owner is doing; None if it is gone, or out of sight on another machine."""
        if owner.process and owner.host == socket.gethostname():
            with suppress(psutil.Error):
                if _process_id(int(owner.process.partition("@")[0])) == owner.process:
                    return "in a local sweep"
        elif owner.job_name:
            # The name guards against an id that Slurm has given out again.
            jobs = self._jobs(owner.job_name)
            return jobs.get(owner.job) if owner.job else next(iter(jobs.values()), None)
        return None


def _jobs_named(name: str) -> dict[str, str]:
    text = ask_slurm("squeue", f"--name={name}", "--all", "--array", "-h", "--format=%i|%T|%r")
    rows = (line.split("|", 2) for line in text.splitlines() if line.count("|") >= 2)
    return {
        job: f"job {state.lower()}" + ("" if reason == "None" else f" ({reason})")
        for job, state, reason in rows
    }


def ask_slurm(*command: str) -> str:
    """The command's output."""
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
