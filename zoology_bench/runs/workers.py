"""A sweep's runs, in parallel. Each worker is a process that imports once and takes many runs."""

import gc
import os
import re
import signal
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import ExitStack, suppress
from itertools import zip_longest

import loky
import psutil
import torch

from zoology_bench.errors import one_line, require
from zoology_bench.files import unless_disk_fails, write_json
from zoology_bench.records.columns import new_record
from zoology_bench.records.folder import RunFolder
from zoology_bench.records.record import Record
from zoology_bench.runs.plan import Planned, by_tuning
from zoology_bench.training.machine import accelerator, tune_process
from zoology_bench.training.stopping import INTERRUPTED, end_with, handling, interrupt_once

WORKER_BYTES = 2**30  # Python, torch and Lightning, before any model
STOP_SECONDS = 20  # that interrupted workers get to end their steps and save
SIGNAL_SECONDS = 3  # within which a signal to all of a job's processes reaches each
STOPPED = rf"SIGTERM|EXIT\({INTERRUPTED}\)"  # in loky's words
DIED = "The process died: it crashed, or was killed for using too much memory."
THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def run_all(
    runs: Sequence[Planned], todo: Sequence[Planned], asked: int | None
) -> Iterator[Record]:
    """Yields each record of `todo` as its run ends.

    Threads follow the whole grid, not what is left of it: they affect the rounding.
    """
    gpus = torch.cuda.device_count() if accelerator(runs[0].config["trainer"]) == "cuda" else 0
    workers = _count(runs, asked, gpus)
    limit = os.environ.get("OMP_NUM_THREADS", "")
    threads = int(limit) if limit.isdigit() else max(1, loky.cpu_count() // workers)
    # Largest first, so that the sweep does not end on one long run and idle cores.
    # A rate's other seeds come later, so that no worker waits for its tuning.
    queue = [run for turn in zip_longest(*by_tuning(todo)) for run in turn if run]
    slots = range(min(workers, len(queue)))
    with handling(interrupt_once, signal.SIGTERM), ExitStack() as stops:
        pool = [Worker(threads, slot % gpus if gpus else None) for slot in slots]
        for worker in pool:
            stops.callback(worker.stop)
        yield from _in_parallel(queue, pool)


class Worker:
    """One process, on one GPU if there are any. It starts with its first run."""

    def __init__(self, threads: int, gpu: int | None) -> None:
        self.threads, self.gpu = threads, gpu
        self.process: loky.ProcessPoolExecutor | None = None
        self.pid = Future[int]()

    def start(self, run: Planned) -> Future[Record]:
        """Returns at once."""
        if self.process is None:
            limits = dict.fromkeys(THREAD_LIMITS, str(self.threads))
            self.process = loky.ProcessPoolExecutor(1, env=limits)
            self.pid = self.process.submit(_start_up, os.getpid())
        return self.process.submit(_work, run.folder, self.threads, self.gpu)

    def interrupt(self) -> None:
        """Asks it to save its run, and to stop."""
        if self.pid.done() and not self.pid.exception():
            with suppress(ProcessLookupError):
                os.kill(self.pid.result(), signal.SIGTERM)
        else:
            self.stop()  # it is still starting, and has nothing to save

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
        for worker, _ in running.values():
            worker.interrupt()
        wait(running, STOP_SECONDS)


def _outcome(future: Future[Record], worker: Worker, run: Planned) -> Record:
    error = future.exception()
    if error is None:
        record = future.result()
        if record.status != "failed" or worker.gpu is None:
            return record
    elif isinstance(error, KeyboardInterrupt) or re.search(STOPPED, str(error)):
        time.sleep(SIGNAL_SECONDS)  # if the whole sweep is being stopped, this is interrupted
        record = _record_failure(run, "Its process was stopped by a signal.", error)
    elif isinstance(error, BrokenExecutor):
        record = _record_failure(run, DIED, error)
    else:  # it could not read its folder, or write its record
        record = _record_failure(run, one_line(error), error)
    worker.stop()  # after some errors, CUDA fails whatever else the process asks of it
    return record


def _record_failure(run: Planned, summary: str, error: BaseException) -> Record:
    """For a run whose process could leave no record."""
    record = new_record(run.config, run.folder.fingerprint)
    record.error = summary
    with unless_disk_fails(run.folder.result), run.folder.lock():
        if kept := run.folder.kept_result():
            return kept
        write_json(run.folder.result, record.flat())
        with run.folder.log.open("a", encoding="utf-8") as log:
            log.write(f"{summary}\n{error.__cause__ or error}\n")
    return record


def _start_up(parent: int) -> int:
    end_with(parent)
    tune_process()
    import zoology_bench.runs.execute  # noqa: F401

    gc.freeze()  # or every collection would walk the libraries' objects
    return os.getpid()


def _work(folder: RunFolder, threads: int, gpu: int | None) -> Record:
    from zoology_bench.runs.execute import execute  # Lightning takes seconds to import

    torch.set_num_threads(threads)
    record = execute(folder, gpu=gpu)
    gc.collect()  # Lightning's objects refer to each other, and hold the model and the data
    return record
