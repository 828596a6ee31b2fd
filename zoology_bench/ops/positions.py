"""Rotary position embedding (arXiv 2104.09864). x is (batch, length, heads, dim)."""

import torch
from torch import Tensor

from zoology_bench.ops.precision import full_precision


@full_precision
def rotate(x: Tensor, angles: Tensor) -> Tensor:
    """Turn the first adjacent pairs of x by `angles` (..., pairs) and leave the rest."""
    turned = 2 * angles.shape[-1]
    if turned == 0:
        return x
    if turned < x.shape[-1]:
        return torch.cat([rotate(x[..., :turned].contiguous(), angles), x[..., turned:]], -1)
    pairs = torch.view_as_complex(x.contiguous().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * torch.complex(angles.cos(), angles.sin())).flatten(-2)


def rotary(x: Tensor, positions: Tensor | None = None, base: float = 10_000.0) -> Tensor:
    """Pair i turns by position / base^(i / pairs). Positions count from 0 unless given.

    x and the output are (batch, length, heads, dim), and positions (batch, length).
    """
    if positions is None:
        positions = torch.arange(x.shape[1], device=x.device)
    pairs = x.shape[-1] // 2
    frequencies = base ** -(torch.arange(pairs, device=x.device) / pairs)
    return rotate(x, positions[..., None, None] * frequencies)
