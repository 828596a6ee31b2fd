"""A sweep's runs, in parallel. Each worker is a process that imports once and takes many runs."""

import gc
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from itertools import zip_longest

import loky
import psutil
import torch

from zoology_bench.errors import require
from zoology_bench.files import write_json
from zoology_bench.records.columns import new_record
from zoology_bench.records.folder import RunFolder
from zoology_bench.records.record import Record
from zoology_bench.runs.plan import Planned, by_tuning
from zoology_bench.training.machine import accelerator, tune_process

WORKER_BYTES = 2**30  # Python, torch and Lightning, before any model
SAVE_SECONDS = 5  # that interrupted workers get for their checkpoints
THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def run_all(
    runs: Sequence[Planned], todo: Sequence[Planned], asked: int | None
) -> Iterator[Record]:
    """Yields each record of `todo` as its run ends. A single worker is this process itself.

    Threads follow the whole grid, not what is left of it: they affect the rounding.
    """
    gpus = torch.cuda.device_count() if accelerator(runs[0].config["trainer"]) == "cuda" else 0
    workers = _count(runs, asked, gpus)
    limit = os.environ.get("OMP_NUM_THREADS", "")
    threads = int(limit) if limit.isdigit() else max(1, loky.cpu_count() // workers)
    # Largest first, so that the sweep does not end on one long run and idle cores.
    # A rate's other seeds come later, so that no worker waits for its tuning.
    queue = [run for turn in zip_longest(*by_tuning(todo)) for run in turn if run]
    if workers > 1:
        slots = range(min(workers, len(queue)))
        yield from _in_parallel(queue, [Worker(threads, n % gpus if gpus else None) for n in slots])
        return
    before = torch.get_num_threads()
    try:
        yield from (_work(run.folder, threads, None) for run in queue)
    finally:
        torch.set_num_threads(before)


def record_death(run: Planned, details: str = "") -> Record:
    """Leaves a failed record for a run whose process could leave none."""
    error = "The process died: it crashed, or was killed for using too much memory."
    with run.folder.lock(), run.folder.log.open("a", encoding="utf-8") as log:
        log.write(f"{error}\n{details}\n")
        if not run.folder.result.exists():
            record = new_record(run.config, run.folder.fingerprint)
            record.error = error
            write_json(run.folder.result, record.flat())
    return run.folder.read_result()


class Worker:
    """One process, on one GPU if there are any. It starts with its first run."""

    def __init__(self, threads: int, gpu: int | None) -> None:
        self.threads, self.gpu = threads, gpu
        self.process: loky.ProcessPoolExecutor | None = None

    def start(self, run: Planned) -> Future[Record]:
        """Returns at once."""
        if self.process is None:
            limits = dict.fromkeys(THREAD_LIMITS, str(self.threads))
            self.process = loky.ProcessPoolExecutor(1, initializer=_load_libraries, env=limits)
        return self.process.submit(_work, run.folder, self.threads, self.gpu)

    def stop(self) -> None:
        """Its next run, if any, gets a new process."""
        if self.process:
            self.process.shutdown(kill_workers=True)
        self.process = None


def _count(runs: Sequence[Planned], asked: int | None, gpus: int) -> int:
    cores = loky.cpu_count()
    if any(run.config["trainer"].get("devices", 1) != 1 for run in runs):
        require(asked in (None, 1), "Runs on several devices go one at a time: use n_jobs=1.")
        return 1
    if asked:
        return asked if asked > 0 else max(1, cores + 1 + asked)
    each = WORKER_BYTES + 2 * max(run.checked.memory for run in runs)
    return max(1, min(gpus or cores, psutil.virtual_memory().total // each, len(runs)))


def _in_parallel(queue: list[Planned], workers: list[Worker]) -> Iterator[Record]:
    idle, running = list(workers), dict[Future[Record], tuple[Worker, Planned]]()
    try:
        while queue or running:
            while queue and idle:
                worker, run = idle.pop(0), queue.pop(0)
                running[worker.start(run)] = worker, run
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                worker, run = running.pop(future)
                yield _outcome(future, worker, run)
                idle.append(worker)
    finally:
        wait(running, SAVE_SECONDS)
        for worker in workers:
            worker.stop()


def _outcome(future: Future[Record], worker: Worker, run: Planned) -> Record:
    try:
        record = future.result()
    except BrokenExecutor as death:
        if "SIGTERM" in str(death):  # somebody is stopping the sweep, and the run is not at fault
            raise KeyboardInterrupt from death
        worker.stop()
        return record_death(run, str(death))
    if record.status == "failed" and worker.gpu is not None:
        worker.stop()  # after some errors, CUDA fails whatever else the process asks of it
    return record


def _load_libraries() -> None:
    tune_process()
    import zoology_bench.runs.execute  # noqa: F401

    gc.freeze()  # or every collection would walk the libraries' objects


def _work(folder: RunFolder, threads: int, gpu: int | None) -> Record:
    from zoology_bench.runs.execute import execute  # Lightning takes seconds to import

    torch.set_num_threads(threads)
    record = execute(folder, gpu=gpu)
    gc.collect()  # Lightning's objects refer to each other, and hold the model and the data
    return record
