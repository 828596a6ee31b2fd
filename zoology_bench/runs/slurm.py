"""A sweep as one Slurm job array, through submitit. Within a job, it runs as it does locally."""

import io
import multiprocessing
import os
import re
import secrets
import shlex
import shutil
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass
from itertools import chain
from math import ceil
from pathlib import Path
from typing import Any

import submitit
import torch
from submitit.core.utils import FailedJobError

from zoology_bench.config.nested import targets
from zoology_bench.config.schema import SlurmSettings
from zoology_bench.errors import InputError, require
from zoology_bench.records.fingerprint import reached_by
from zoology_bench.runs.owners import Owner, ask_slurm, write_owner
from zoology_bench.runs.plan import Planned, by_tuning
from zoology_bench.runs.workers import run_all
from zoology_bench.training.stopping import INTERRUPTED

WARNING_SECONDS = 90  # before its time limit, a job saves its runs and queues itself again
CLUSTER = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")
SITE_DEFAULTS = ("account", "partition", "qos", "reservation", "constraint")


@dataclass(frozen=True)
class Bundle:
    """The runs of one job."""

    runs: Sequence[Planned]
    at_once: int
    needs_gpu: bool

    def __call__(self) -> None:
        # This process stays idle, so that submitit's signal handlers never meet the sweep's.
        sweep = multiprocessing.get_context("fork").Process(target=self._work)
        sweep.start()
        sweep.join()
        if sweep.exitcode in (-signal.SIGTERM, INTERRUPTED):
            time.sleep(600)  # Slurm is ending the job, and must not take it for complete
            sys.exit("Stopped by a signal.")
        if failed := [run for run in self.runs if not run.folder.kept_result()]:
            sys.exit(f"No result for {', '.join(run.folder.path.name for run in failed)}.")

    def checkpoint(self) -> submitit.helpers.DelayedSubmission:
        """What submitit queues again, after a time-out or a preemption."""
        return submitit.helpers.DelayedSubmission(self)

    def _work(self) -> None:
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if self.needs_gpu and not torch.cuda.is_available():
            sys.exit("This job was to have a GPU, and torch finds none.")
        # Last, so that the frozen copy of a user's file comes first.
        sys.path += self.runs[0].config["config_dirs"]
        try:
            if todo := [run for run in self.runs if not run.folder.result.exists()]:
                list(run_all(self.runs, todo, self.at_once))
        except KeyboardInterrupt:
            os._exit(INTERRUPTED)
        os._exit(0)


def require_fit(runs: Sequence[Planned], slurm: SlurmSettings) -> None:
    """A run on several devices needs a job that has them all."""
    gpus = str(slurm.gpus).rpartition(":")[2]
    for asked in {str(run.config["trainer"].get("devices", 1)) for run in runs} - {"1"}:
        require(slurm.runs_at_once == 1, f"trainer.devices={asked} needs slurm.runs_at_once=1.")
        fits = not (asked.isdigit() and gpus.isdigit() and 0 < int(gpus) < int(asked))
        require(fits, f"trainer.devices={asked}, but a job has slurm.gpus={slurm.gpus}.")


def array_limit() -> int:
    """Also shows that there is a cluster to submit to."""
    require(
        shutil.which("sbatch") is not None, "There is no `sbatch` here. Submit on a login node."
    )
    found = re.search(r"MaxArraySize\s*=\s*(\d+)", ask_slurm("scontrol", "show", "config"))
    return max(1, int(found[1])) if found else 1000


def submit(runs: Sequence[Planned], slurm: SlurmSettings, limit: int) -> tuple[str, int, Path]:
    """Returns the array's id, its number of jobs, and the folder of their logs."""
    sweep, token = runs[0].folder.path.parent, secrets.token_hex(3)
    home, name = (
        (sweep / "slurm" / f"{time.strftime('%m%d-%H%M')}-{token}").resolve(),
        f"{sweep.name}-{token}",
    )
    name = re.sub(r"[^\w.-]", "_", name)
    groups = by_tuning(runs)  # a group shares a job, or its GPUs would wait for the tuning
    wanted = ceil(len(runs) / (slurm.runs_per_job or slurm.runs_at_once))
    jobs = min(wanted, len(groups), slurm.max_jobs, limit)
    bundles = [
        Bundle([*chain(*groups[index::jobs])], slurm.runs_at_once, bool(slurm.gpus))
        for index in range(jobs)
    ]

    # -P keeps the working folder, which may hold a newer checkout, off the import path.
    code = _freeze(runs, home / "code") if slurm.freeze else Path(__file__).parents[2]
    python = f"{shlex.quote(sys.executable)} -P"
    executor = submitit.SlurmExecutor(home, slurm.max_timeouts, python=python)
    executor.update_parameters(
        job_name=name,
        partition=slurm.partition,
        account=slurm.account,
        qos=slurm.qos,
        time=slurm.minutes,
        cpus_per_task=slurm.cpus,
        mem=slurm.memory,
        gres=f"gpu:{slurm.gpus}" if slurm.gpus else None,
        array_parallelism=slurm.max_running,
        signal_delay_s=min(WARNING_SECONDS, 20 * slurm.minutes),
        stderr_to_stdout=True,
        wckey=None,
        srun_args=[f"--cpus-per-task={slurm.cpus}", "--export=ALL"],  # not all sites pass these on
        setup=[
            *slurm.setup,
            f"export PYTHONPATH={shlex.quote(str(code))}${{PYTHONPATH:+:$PYTHONPATH}}",
            f"export LOKY_MAX_CPU_COUNT={slurm.cpus}",
        ],
        additional_parameters=_flags(slurm.sbatch),
    )
    for run in runs:  # by name for now, in case this process does not live to learn the ids
        write_owner(run.folder, Owner(name))
    try:
        # submitit prints the reason as well as raising it.
        with _own_environment(slurm), redirect_stderr(io.StringIO()):
            submitted = executor.submit_array(bundles)
    except FailedJobError as error:
        shutil.rmtree(home)
        raise InputError(f"Slurm refused the sweep:\n{error}") from error
    for bundle, job in zip(bundles, submitted, strict=True):
        owner = Owner(name, job.job_id, str(job.paths.stdout))
        for run in bundle.runs:
            write_owner(run.folder, owner)
    return submitted[0].job_id.partition("_")[0], jobs, home


def _flags(sbatch: dict[str, Any]) -> dict[str, Any]:
    """A flag is switched off by leaving it out."""
    flags = {"requeue" if sbatch.get("requeue", True) else "no-requeue": True} | sbatch
    return {name: value for name, value in flags.items() if value is not False}


@contextmanager
def _own_environment(slurm: SlurmSettings) -> Iterator[None]:
    """Slurm's variables would win over the script, or carry this allocation into the jobs."""
    given = vars(slurm) | slurm.sbatch
    defaults = [f"SBATCH_{name.upper()}" for name in SITE_DEFAULTS if not given.get(name)]
    kept = {name: os.environ[name] for name in [*CLUSTER, *defaults] if name in os.environ}
    with submitit.helpers.clean_env():
        os.environ.update(kept)
        yield


def _freeze(runs: Sequence[Planned], code: Path) -> Path:
    """Copies this package, and those of the user's files that the runs import."""
    package = Path(__file__).parents[1]
    shutil.copytree(package, code / package.name, ignore=shutil.ignore_patterns("__pycache__"))
    distinct = {repr((targets(run.config), run.config["task"])): run.config for run in runs}
    files = {m: p for c in distinct.values() for m, p in reached_by(c).users_files.items()}
    for module, path in files.items():
        depth = module.count(".") + 1 + (path.stem == "__init__")
        copy = code.joinpath(*path.parts[-depth:])
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
    return code
