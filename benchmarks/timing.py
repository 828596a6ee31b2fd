"""What the benchmarks share."""

import time
from collections.abc import Callable
from statistics import median

import torch
from torch import Tensor, nn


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
