"""What the benchmarks share."""

import ctypes
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import psutil
import torch
from torch import Tensor, nn

PLAIN = "train.curriculum=none", "train.batch_size=64"  # so that every step is the same work


def milliseconds(work: Callable[[], object], at_least: float = 0.5) -> float:
    """The median of at least three calls and `at_least` seconds, after one call to warm up."""
    times: list[float] = []
    while len(times) < 4 or sum(times[1:]) < at_least:
        start = time.perf_counter()
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return 1000 * median(times[1:])


def forward_and_backward(layer: nn.Module, x: Tensor) -> float:
    return milliseconds(lambda: layer(x.requires_grad_()).square().sum().backward())


def with_peak[Result](work: Callable[[], Result]) -> tuple[Result, float]:
    """What `work` returns, and the MB by which the process grew at most. Linux only."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, result = psutil.Process().memory_info().rss, work()
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return result, max(0, 1024 * peak - before) / 1e6


def command(*words: object) -> tuple[float, float]:
    """Seconds from start to exit, and the peak memory in MB."""
    start = time.perf_counter()
    line = [sys.executable, "-m", "zoology_bench", *map(str, words)]
    # Through a small go-between: a direct child would start with this process's peak.
    report = "import os, subprocess as s, sys; p = s.Popen(sys.argv[1:], stdout=s.DEVNULL); "
    report += "_, code, used = os.wait4(p.pid, 0); print(used.ru_maxrss); sys.exit(bool(code))"
    peak = subprocess.check_output([sys.executable, "-S", "-c", report, *line])
    return time.perf_counter() - start, int(peak) / 1000
