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
from zoology_bench.runs.record import RunFolder, write_json


class Claim(NamedTuple):
    """Made by a process that runs it itself, or by a submission, which has no `process`."""

    job_name: str | None = None
    job: str | None = None
    log: str | None = None
    host: str | None = None
    process: str | None = None  # its id and start time


def own_claim() -> Claim:
    env = os.environ
    task = env.get("SLURM_ARRAY_TASK_ID")
    job = f"{env['SLURM_ARRAY_JOB_ID']}_{task}" if task else env.get("SLURM_JOB_ID")
    return Claim(
        env.get("SLURM_JOB_NAME"), job, None, socket.gethostname(), _process_id(os.getpid())
    )


def write_claim(folder: RunFolder, claim: Claim) -> None:
    """One of each kind is kept: trying a queued run locally must not hide its job."""
    kept = [old for old in read_claims(folder) if bool(old.process) != bool(claim.process)]
    write_json(folder.claim, {"claims": [*kept, claim]})


def read_claims(folder: RunFolder) -> list[Claim]:
    try:
        return [Claim(*fields) for fields in json.loads(folder.claim.read_bytes())["claims"]]
    except (OSError, ValueError, TypeError, KeyError):
        return []


class Claimants:
    """One moment's view. Slurm is asked once about each submission, and about nothing else."""

    def __init__(self) -> None:
        self._jobs = cache(_jobs_named)

    def state(self, claim: Claim) -> str | None:
        """What the claimant is doing; None if it is gone, or out of sight on another machine."""
        if claim.process and claim.host == socket.gethostname():
            with suppress(psutil.Error):
                if _process_id(int(claim.process.partition("@")[0])) == claim.process:
                    return "in a local sweep"
        elif claim.job_name:
            # The name guards against an id that Slurm has given out again.
            jobs = self._jobs(claim.job_name)
            return jobs.get(claim.job) if claim.job else next(iter(jobs.values()), None)
        return None


def _jobs_named(name: str) -> dict[str, str]:
    text = ask_slurm("squeue", f"--name={name}", "--all", "--array", "-h", "--format=%i|%T|%r")
    rows = (line.split("|", 2) for line in text.splitlines() if line.count("|") >= 2)
    return {
        job: f"job {state.lower()}" + f" ({reason})" * (reason != "None")
        for job, state, reason in rows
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
