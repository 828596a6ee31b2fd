"""Rotary position embedding (arXiv 2104.09864). x is (batch, length, heads, dim)."""

import torch
from torch import Tensor


def rotate(x: Tensor, angles: Tensor) -> Tensor:
    """Turn the first adjacent pairs of x by `angles` (..., pairs) and leave the rest."""
    turned = 2 * angles.shape[-1]
    if turned == 0:
        return x
    if turned < x.shape[-1]:
        return torch.cat([rotate(x[..., :turned].contiguous(), angles), x[..., turned:]], -1)
    precise = torch.promote_types(x.dtype, torch.float32)  # there is no complex bfloat16
    pairs = torch.view_as_complex(x.to(precise).contiguous().unflatten(-1, (-1, 2)))
    angles = angles.to(precise)
    turns = torch.complex(angles.cos(), angles.sin())
    return torch.view_as_real(pairs * turns).flatten(-2).to(x.dtype)


def rotary(x: Tensor, positions: Tensor | None = None, base: float = 10_000.0) -> Tensor:
    """Pair i turns by position / base^(i / pairs). Positions count from 0 unless given."""
    if positions is None:
        positions = torch.arange(x.shape[1], device=x.device)
    pairs = x.shape[-1] // 2
    frequencies = base ** -(torch.arange(pairs, device=x.device) / pairs)
    return rotate(x, positions[..., None, None] * frequencies)
