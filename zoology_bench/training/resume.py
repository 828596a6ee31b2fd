"""All that a run needs to go on as if it had never stopped, in a form that loads weights-only."""

import io
import logging
import random
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import torch
from lightning.pytorch.plugins.io import TorchCheckpointIO
from torch import Tensor

from zoology_bench.errors import one_line
from zoology_bench.training.curriculum import Saved
from zoology_bench.training.weights import UNREADABLE, save

PROGRESS = "zoology_bench"  # the key of our part in Lightning's checkpoint

log = logging.getLogger(__name__)


class Progress(TypedDict):
    """What Lightning does not save by itself."""

    seconds: float
    curve: list[tuple[Any, ...]]
    ended: bool  # it stopped for good, and not for a pause
    weights: dict[str, Tensor]  # a callback may put averaged ones into Lightning's own entry
    buffers: dict[str, Tensor]  # also those that a state dict leaves out
    curriculum: Saved
    ranks: list[dict[str, Any]]  # each one's random state, and the losses and marks not yet used


class AtomicCheckpoints(TorchCheckpointIO):
    """Lightning's own writer moves a file from /tmp, which a kill can leave half copied."""

    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        save(Path(path), checkpoint)

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> Any:
        return torch.load(path, "cpu", weights_only=True)


def read_progress(path: Path) -> Progress | None:
    """None if there is no checkpoint, or a damaged one."""
    if not path.exists():
        return None
    saved = io.BytesIO(path.read_bytes())  # a disk that fails to read is not damage
    try:
        progress: Progress = torch.load(saved, "cpu", weights_only=True)[PROGRESS]
    except UNREADABLE as error:
        log.warning("Starting again, as %s is damaged: %s", path, one_line(error))
        path.unlink()
        return None
    return progress


def random_state(device: torch.device) -> dict[str, Any]:
    """Of every generator that a mixer might use."""
    kind, key, *rest = np.random.get_state()
    return {
        "python": random.getstate(),
        "numpy": (kind, np.asarray(key).tolist(), *rest),
        "torch": torch.get_rng_state(),
        "cuda": torch.cuda.get_rng_state(device) if device.type == "cuda" else None,
    }


def set_random_state(state: dict[str, Any], device: torch.device) -> None:
    """The inverse of `random_state`."""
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
