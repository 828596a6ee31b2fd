"""All that a run needs to go on as if it had never stopped, in a form that loads weights-only."""

import random
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypedDict

import numpy as np
import torch
from torch import Tensor

from zoology_bench.training.curriculum import Saved


class Progress(TypedDict):
    step: int
    seconds: float
    curve: list[tuple[Any, ...]]
    weights: dict[str, Tensor]
    buffers: dict[str, Tensor]  # also those that a state dict leaves out
    optimizer: dict[str, Any]
    precision: dict[str, Any]  # the loss scale of float16
    curriculum: Saved
    ranks: list[dict[str, Any]]  # each one's random state, and the losses and marks not yet used


def random_state(device: torch.device) -> dict[str, Any]:
    kind, key, *rest = np.random.get_state()
    return {
        "python": random.getstate(),
        "numpy": (kind, np.asarray(key).tolist(), *rest),
        "torch": torch.get_rng_state(),
        "cuda": torch.cuda.get_rng_state(device) if device.type == "cuda" else None,
    }


def set_random_state(state: dict[str, Any], device: torch.device) -> None:
    random.setstate(state["python"])
    np.random.set_state(state["numpy"])
    torch.set_rng_state(state["torch"])
    if device.type == "cuda" and state["cuda"] is not None:
        torch.cuda.set_rng_state(state["cuda"], device)


@contextmanager
def deferred_signals(asked: threading.Event) -> Iterator[None]:
    """Ctrl-C and SIGTERM set the event, so that the step can end. A second Ctrl-C stops at once."""

    def note(number: int, _: object) -> None:
        if asked.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        asked.set()

    in_main = threading.current_thread() is threading.main_thread()
    numbers = [n for n in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(n) != signal.SIG_IGN]
    before = {number: signal.signal(number, note) for number in numbers if in_main}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
