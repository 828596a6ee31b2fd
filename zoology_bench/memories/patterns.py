"""What is stored, and what is asked."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from zoology_bench.errors import InputError, one_line, require, unknown


def random_patterns(
    rng: np.random.Generator, shape: tuple[int, int, int], correlation: float, clusters: int
) -> Tensor:
    """(trials, patterns, dim) of +-1. Two patterns of one cluster have that mean overlap."""
    trials, count, dim = shape
    centres = rng.integers(0, 2, (trials, min(clusters, count), dim), np.int8)
    flips = rng.random(shape, np.float32) < (1 - correlation**0.5) / 2
    return torch.from_numpy(2 * (centres[:, np.arange(count) % clusters] ^ flips) - 1).float()


def noisy(rng: np.random.Generator, patterns: Tensor, noise: float) -> Tensor:
    """With the signs of that share of the entries flipped."""
    dim = patterns.shape[-1]
    factors = np.where(np.arange(dim) < round(noise * dim), -1, 1).astype(np.int8)
    return patterns * torch.from_numpy(
        rng.permuted(np.broadcast_to(factors, patterns.shape), axis=-1)
    )


def bits(patterns: Tensor) -> Tensor:
    """Signs, with 0 as -1, so that 0 and 1 are bits too."""
    return torch.where(patterns > 0, 1.0, -1.0)


@lru_cache(maxsize=1)
def signs_differ(rows: Tensor) -> bool:
    """Do at least 9 in 10 of the different rows stay so as bits?"""
    return len(bits(rows).unique(dim=0)) >= 0.9 * len(rows.unique(dim=0))


def read_patterns(path: str, name: str | None) -> Tensor:
    """(rows, dim) from a .npy file, or from the tensor `name` of a safetensors file."""
    file = Path(path).expanduser()
    require(file.is_file(), f"patterns={path} is neither `random` nor a file.")
    return _read(file, name, file.stat().st_ctime_ns)


@lru_cache(maxsize=1)
def _read(file: Path, name: str | None, stamp: int) -> Tensor:
    suffix = file.suffix.lower()
    require(suffix in (".npy", ".safetensors"), f"{file} is not a .npy or .safetensors file.")
    try:
        rows = _npy(file) if suffix == ".npy" else _safetensors(file, name)
    except InputError:
        raise
    except (ValueError, EOFError, SafetensorError) as error:
        raise InputError(f"Cannot read {file} ({one_line(error)}).") from error
    require(
        rows.ndim == 2 and len(rows) > 0 and rows.shape[1] > 1,
        f"{file} must hold (patterns, dim), not {(*rows.shape,)}.",
    )
    for problem, bad in (
        ("is not finite", ~rows.isfinite().all(1)),
        ("is all zeros", ~rows.any(1)),
    ):
        require(not bad.any(), f"Row {bad.int().argmax() + 1} of {file} {problem}.")
    return rows


def _npy(file: Path) -> Tensor:
    with file.open("rb") as stream:
        array = np.lib.format.read_array(stream, allow_pickle=False)
    require(array.dtype.kind in "biuf", f"{file} holds {array.dtype}, not real numbers.")
    return torch.from_numpy(array.astype(np.float32, order="C"))


def _safetensors(file: Path, name: str | None) -> Tensor:
    with safe_open(file, "pt") as tensors:
        names = tensors.keys()
        require(
            bool(name) or len(names) == 1, f"Say tensor=NAME: {file} has {', '.join(names[:20])}."
        )
        if name and name not in names:
            raise unknown("tensor", name, names)
        return tensors.get_tensor(name or names[0]).float()
