"""Tensors on disk. Loading never runs code."""

import io
import pickle
from pathlib import Path
from typing import Any

import torch
from torch import nn

from zoology_bench.errors import InputError, one_line
from zoology_bench.files import atomic

UNREADABLE = (RuntimeError, EOFError, OSError, ValueError, pickle.UnpicklingError)


def save(path: Path, state: Any) -> None:
    """Atomically."""
    torch.save(state, buffer := io.BytesIO())  # torch's own writer hides why a write failed
    with atomic(path) as file:
        file.write(buffer.getbuffer())


def load_weights(model: nn.Module, path: Path) -> None:
    """The file must have exactly the model's weights."""
    try:
        weights = torch.load(path, "cpu", weights_only=True)
    except UNREADABLE as error:
        raise InputError(f"Cannot load {path}: it is damaged ({one_line(error)}).") from error
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        cause = str(error).splitlines()[1].strip()
        raise InputError(f"The weights in {path} do not fit this model: {cause}") from error
