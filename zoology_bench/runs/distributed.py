"""One run on several devices. The run's own process is rank 0, and alone writes anything."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from loky.backend import get_context
from torch import distributed

from zoology_bench.training.logs import captured_logs
from zoology_bench.training.machine import tune_process
from zoology_bench.training.stopping import end_with

PATIENCE = timedelta(minutes=10)  # for a rank to start, and for rank 0 to validate


@contextmanager
def other_ranks(
    size: int, device: str, log: Path, train: Callable[[int], object]
) -> Iterator[None]:
    """Runs `train(rank)` for ranks 1 and up, beside the body of the `with`."""
    if size == 1:
        yield
        return
    threads = torch.get_num_threads()
    with TemporaryDirectory() as scratch:
        group = Path(scratch, "meeting"), size, device, max(1, threads // size)
        spawn = get_context("loky").Process  # "spawn" would run the user's script again
        others = [
            spawn(target=_follow, args=(train, log, group, rank, os.getpid()))
            for rank in range(1, size)
        ]
        try:
            for process in others:
                process.start()
            _join(*group, 0)
            yield
            distributed.destroy_process_group()  # NCCL waits until every rank does so
        finally:
            for process in (process for process in others if process.is_alive()):
                os.kill(process.pid, signal.SIGKILL)
                process.join()
            if world := distributed.group.WORLD:
                world.abort()  # or it would wait for the others, which are gone
                distributed.destroy_process_group()
            torch.set_num_threads(threads)


def _join(meeting: Path, size: int, device: str, threads: int, rank: int) -> None:
    # The ranks meet through a file and talk over loopback, so no port opens to the network.
    for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
        os.environ.setdefault(name, "lo0" if sys.platform == "darwin" else "lo")
    torch.set_num_threads(threads)
    backend = "nccl" if device == "cuda" else "gloo"
    distributed.init_process_group(backend, meeting.as_uri(), PATIENCE, size, rank)


def _follow(
    train: Callable[[int], object],
    log: Path,
    group: tuple[Path, int, str, int],
    rank: int,
    parent: int,
) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # rank 0 says when to stop
    end_with(parent)
    tune_process()
    with log.open("a", encoding="utf-8") as file, captured_logs(None):
        os.dup2(file.fileno(), sys.stderr.fileno())
        _join(*group, rank)
        train(rank)
        distributed.destroy_process_group()
