"""Picking positions out of a batch of sequences."""

import torch
from torch import Tensor


def take(x: Tensor, at: Tensor | None) -> Tensor:
    """(batch, length, ...) -> (batch, picks, ...) for `at` (batch, picks); None keeps all."""
    if at is None:
        return x
    batch, length = x.shape[:2]
    rows = at + length * torch.arange(batch, device=at.device)[:, None]
    return x.flatten(0, 1).index_select(0, rows.flatten()).unflatten(0, at.shape)


def previous(x: Tensor) -> Tensor:
    """(batch, length, width) moved one token later, with zeros first."""
    return torch.nn.functional.pad(x, (0, 0, 1, -1))
