"""The device, and process settings that make small models fast on a CPU."""

import ctypes
import platform
import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import psutil
import torch

from zoology_bench.errors import require

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
PARAMETER_BYTES = 16  # a weight, its gradient and Adam's two moments


def accelerator(trainer: Mapping[str, Any]) -> str:
    """The kind of device that the `trainer.*` settings come to on this machine."""
    asked = trainer.get("accelerator", "auto")
    if asked in ("auto", "gpu"):
        return "cuda" if asked == "gpu" or torch.cuda.is_available() else "cpu"
    return str(asked)


def device_name(device: torch.device) -> str:
    """As a record gives it."""
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def require_fits(needed: int, what: str, device: str = "cpu") -> None:
    """Refuses `what` if the device has fewer bytes than it needs."""
    if device == "cuda":
        total = torch.cuda.get_device_properties().total_memory
    else:
        total = psutil.virtual_memory().total
    require(
        needed <= total,
        f"Not enough memory for {what}: at least {needed / 2**30:,.1f} GB, and this machine's "
        f"{device} has {total / 2**30:,.1f} GB.",
    )


@contextmanager
def seeded(seed: int = 0) -> Iterator[None]:
    """The same random numbers every time, and none taken from the stream outside."""
    python, numpy = random.getstate(), np.random.get_state()
    gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(gpus):
            # Not torch.manual_seed, which formats the call stack for each kind of device.
            for start in (torch.default_generator.manual_seed, random.seed, np.random.seed):
                start(seed)
            if gpus:
                torch.cuda.manual_seed(seed)
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def tune_process() -> None:
    """Call before the first tensor operation: worker threads inherit the denormal mode."""
    # A confident softmax is full of denormal numbers, on which a CPU is many times slower.
    torch.set_flush_denormal(True)
    if platform.libc_ver()[0] == "glibc":
        # Keep freed activations, which glibc would otherwise fault in again at every step.
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 2**28)
        libc.mallopt(M_TRIM_THRESHOLD, 2**30)
