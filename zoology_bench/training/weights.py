"""Tensors on disk. Loading never runs code."""

import io
import pickle
import zlib
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import torch
from torch import nn

from zoology_bench.errors import InputError, one_line
from zoology_bench.files import atomic
from zoology_bench.training.mixer_state import load_mixer_state, mixer_state

MIXER_STATE = "mixer_state.pt"
UNREADABLE = (
    RuntimeError,
    EOFError,
    OSError,
    ValueError,
    pickle.PickleError,
    BadZipFile,
    zlib.error,
)


def save(path: Path, state: Any) -> None:
    """Atomically."""
    torch.save(state, buffer := io.BytesIO())  # torch's own writer hides why a write failed
    with atomic(path) as file:
        file.write(buffer.getbuffer())


def load(file: Path | IO[bytes]) -> Any:
    """Raises one of UNREADABLE if it is damaged. torch writes checksums, and never reads them."""
    with ZipFile(file) as archive:
        if damaged := archive.testzip():
            raise BadZipFile(f"wrong checksum for {damaged}")
    if not isinstance(file, Path):
        file.seek(0)
    return torch.load(file, "cpu", weights_only=True)


def save_model(model: nn.Module, path: Path) -> None:
    """Its weights and, in a file beside them, whatever else its mixers keep."""
    if state := mixer_state(model):
        save(path.with_name(MIXER_STATE), state)
    save(path, model.state_dict())


def load_weights(model: nn.Module, path: Path) -> None:
    """The file must have exactly the model's weights."""
    try:
        model.load_state_dict(_read(path))
    except RuntimeError as error:
        cause = str(error).splitlines()[1].strip()
        raise InputError(f"The weights in {path} do not fit this model: {cause}") from error


def restore_model(model: nn.Module, path: Path, device: torch.device) -> None:
    """The inverse of `save_model`. It leaves the model on `device`."""
    load_weights(model, path)
    if (state := path.with_name(MIXER_STATE)).exists():
        # What a mixer made in the precision of training becomes float32, as the weights do.
        trained_in = next(w.dtype for w in _read(path).values() if w.is_floating_point())
        load_mixer_state(
            model, _read(state), lambda x: (x.float() if x.dtype == trained_in else x).to(device)
        )
    model.to(device)


def _read(path: Path) -> Any:
    try:
        return load(path)
    except UNREADABLE as error:
        raise InputError(f"Cannot load {path}: it is damaged ({one_line(error)}).") from error
