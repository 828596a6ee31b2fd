"""A sweep's runs, in parallel, through a Hydra launcher. Workers import once and take many runs."""

import gc
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import cache
from itertools import count, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib
import psutil
import torch
from filelock import BaseFileLock, FileLock, Timeout
from hydra._internal.callbacks import Callbacks
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig

from zoology_bench.errors import InputError, require
from zoology_bench.runs.compose import own_hydra
from zoology_bench.runs.plan import Run, by_tuning
from zoology_bench.runs.record import Record, RunFolder, write_json
from zoology_bench.training.machine import accelerator, tune_process

WORKER_BYTES = 2**30  # Python, torch and Lightning, before any model
QUIET_HYDRA = ("hydra/job_logging=none", "hydra/hydra_logging=none", "hydra.output_subdir=null")


@dataclass(frozen=True)
class Job:
    """What a worker does with the name of a run."""

    sweep: Path
    threads: int
    gpus: int
    scratch: Path

    def __call__(self, job: DictConfig) -> None:
        tune_process()
        torch.set_num_threads(self.threads)
        execute = executor()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()  # if an earlier run broke CUDA, this one is not blamed
        gpu = claim_slot(self.scratch)[0] % self.gpus if self.gpus else None
        busy = self.scratch / job.run  # outlives a worker that is killed
        busy.touch()
        execute(RunFolder(self.sweep / job.run), gpu=gpu)
        busy.unlink()
        gc.collect()  # Lightning's objects refer to each other, and hold the model and the data


@cache
def executor() -> Callable[..., Record]:
    """Imported once in each worker, and then hidden from the garbage collector."""
    from zoology_bench.runs.execute import execute

    gc.freeze()
    return execute


@cache  # the lock is held for as long as the worker lives
def claim_slot(scratch: Path) -> tuple[int, BaseFileLock]:
    """The lowest number that no other live worker has."""
    for slot in count():
        try:
            return slot, FileLock(scratch / f"slot-{slot}").acquire(blocking=False).lock
        except Timeout:
            continue
    raise AssertionError


def launch(runs: Sequence[Run], todo: Sequence[Run], words: Sequence[str]) -> None:
    """Threads follow the whole grid, not what is left of it: they affect the rounding."""
    gpus = torch.cuda.device_count() if accelerator(runs[0].config["trainer"]) == "cuda" else 0
    cores = joblib.cpu_count()
    room = psutil.virtual_memory().total // (WORKER_BYTES + 2 * max(run.memory for run in runs))
    spread = any(run.config["trainer"].get("devices", 1) != 1 for run in runs)  # over devices
    default = 1 if spread else max(1, min(gpus or cores, room, len(runs)))
    with own_hydra() as store, TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="joblib")  # it remarks on recycling a worker
        store.store("job", {"run": ""})
        config = _launcher_config(words, scratch, default)
        asked = config.hydra.launcher.get("n_jobs", 1)
        workers = joblib.effective_n_jobs(asked)
        require(
            workers == 1 or not spread, "Runs on several devices go one at a time: use n_jobs=1."
        )
        job = Job(runs[0].folder.path.parent, max(1, cores // workers), gpus, Path(scratch))
        context = HydraContext(GlobalHydra.instance().config_loader(), Callbacks())
        launcher = Plugins.instance().instantiate_launcher(context, job, config)

        # Largest first, so that the sweep does not end on one long run and idle cores.
        # A rate's other seeds come later, so that no worker waits for its tuning.
        queue = [[run for turn in zip_longest(*by_tuning(todo)) for run in turn if run]]
        while queue:
            batch = queue.pop()
            names = [QuotedString(run.folder.path.name, Quote.single) for run in batch]
            try:
                for done in launcher.launch([[f"run={n.with_quotes()}"] for n in names], 0):
                    done.return_value  # noqa: B018  (raises what kept a run from leaving a record)
            except BrokenProcessPool as death:
                queue += _after_a_death(batch, job, death)


def _launcher_config(words: Sequence[str], scratch: str, workers: int) -> DictConfig:
    local = [
        "hydra/launcher=joblib",
        f"hydra.launcher.n_jobs={workers}",
        "hydra.launcher.batch_size=1",
    ]
    other = any(w.startswith("hydra/launcher=") and w != local[0] for w in words)
    folders = [f"hydra.sweep.dir='{scratch}'", "hydra.sweep.subdir=."]
    overrides = [*([] if other else local), *QUIET_HYDRA, *folders, *words]
    try:
        loader = GlobalHydra.instance().config_loader()
        config = loader.load_configuration("job", overrides, RunMode.MULTIRUN, from_shell=False)
    except HydraException as error:
        raise InputError(" ".join(str(error).splitlines()[:2])) from error
    jobs = config.hydra.launcher.get("n_jobs", 1)
    require(jobs != 0, "hydra.launcher.n_jobs must not be 0.")
    return config


def _after_a_death(batch: Sequence[Run], job: Job, death: Exception) -> list[list[Run]]:
    """A killed worker takes the pool down. Each run that was in progress is tried again alone."""
    left = [run for run in batch if not run.folder.result.exists()]
    suspects = [run for run in left if (job.scratch / run.folder.path.name).exists()]
    if not suspects:
        raise death
    if len(batch) > 1:
        others = [run for run in left if run not in suspects]
        return [runs for runs in [others, *([run] for run in suspects)] if runs]
    record_death(batch[0], str(death))
    return []


def record_death(run: Run, details: str = "") -> None:
    from zoology_bench.runs.execute import bare_record

    error = "The process died: it crashed, or was killed for using too much memory."
    with run.folder.lock(), run.folder.log.open("a", encoding="utf-8") as log:
        log.write(f"{error}\n{details}\n")
        if not run.folder.result.exists():
            record = bare_record(run.config, run.folder) | run.size
            write_json(run.folder.result, record | {"status": "failed", "error": error})
