"""All that a run needs to go on as if it had never stopped, in a form that loads weights-only."""

import io
import logging
import random
from contextlib import nullcontext
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import torch
from lightning.pytorch.plugins.io import TorchCheckpointIO
from torch import Tensor

from zoology_bench.errors import one_line
from zoology_bench.files import unless_disk_fails
from zoology_bench.training.curriculum import Saved
from zoology_bench.training.weights import UNREADABLE, load, save

PROGRESS = "zoology_bench"  # the key of our part in Lightning's checkpoint
OPTIONAL = "optional"  # as `storage_options`: training can go on without this checkpoint

log = logging.getLogger(__name__)


class Progress(TypedDict):
    """What Lightning does not save by itself."""

    seconds: float
    curve: list[tuple[Any, ...]]
    ended: bool  # it stopped for good, and not for a pause
    weights: dict[str, Tensor]  # a callback may put averaged ones into Lightning's own entry
    buffers: dict[str, Tensor]  # also those that a state dict leaves out
    curriculum: Saved
    ranks: list[
        dict[str, Any]
    ]  # each one's random and mixer state, and its unused losses and marks


class AtomicCheckpoints(TorchCheckpointIO):
    """Lightning's own writer moves a file from /tmp, which a kill can leave half copied."""

    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        with unless_disk_fails(path) if storage_options == OPTIONAL else nullcontext():
            save(Path(path), checkpoint)

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> Any:
        return torch.load(path, "cpu", weights_only=True)


def read_progress(path: Path) -> Progress | None:
    """None if there is no checkpoint, or a damaged one."""
    if not path.exists():
        return None
    saved = io.BytesIO(path.read_bytes())  # a disk that fails to read is not damage
    try:
        progress: Progress = load(saved)[PROGRESS]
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
