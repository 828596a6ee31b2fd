"""Softmax attention. q, k and v are (batch, length, heads, dim)."""

import torch
import torch.nn.functional as F
from torch import Tensor


def masked_attention(
    q: Tensor, k: Tensor, v: Tensor, visible: Tensor | None, dropout: float = 0.0
) -> Tensor:
    """`visible` broadcasts to (batch, heads, queries, keys); None is the causal mask.

    q and the output are (batch, queries, heads, dim), and k and v (batch, keys, heads, dim).
    """
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    return F.scaled_dot_product_attention(
        q, k, v, attn_mask=visible, dropout_p=dropout, is_causal=visible is None
    ).transpose(1, 2)


def ages(at: Tensor, length: int) -> Tensor:
    """(batch, 1, picks, length): how far each token lies behind each position of `at`."""
    return at[:, None, :, None] - torch.arange(length, device=at.device)


def causal_attention(
    q: Tensor, k: Tensor, v: Tensor, at: Tensor | None = None, dropout: float = 0.0
) -> Tensor:
    """With `at` (batch, picks), q holds the queries of those positions alone.

    q, k, v and the output are (batch, length, heads, dim); with `at`, q and the output have picks
    in place of length.
    """
    visible = None if at is None else ages(at, k.shape[1]) >= 0
    return masked_attention(q, k, v, visible, dropout)


def window_attention(q: Tensor, k: Tensor, v: Tensor, window: int) -> tuple[Tensor, Tensor]:
    """Each token sees itself and the `window - 1` before it, in memory linear in the length.

    q, k and v are (batch, length, heads, dim). Returns the output, of that shape too,
    and the log of the softmax's denominator with a dim of 1.
    """
    length = q.shape[1]
    size = min(window, length)

    def blocks(x: Tensor) -> Tensor:
        """(batch, heads, blocks, size, dim)"""
        return F.pad(x.transpose(1, 2), (0, 0, 0, -length % size)).unflatten(2, (-1, size))

    def with_previous(x: Tensor) -> Tensor:
        return torch.cat([F.pad(x, (0, 0, 0, 0, 1, -1)), x], 3)

    scores = blocks(q * q.shape[-1] ** -0.5) @ with_previous(blocks(k)).mT
    start = size * torch.arange(scores.shape[2], device=q.device)[:, None, None]
    offset = torch.arange(2 * size, device=q.device)
    query, key = start + offset[:size, None], start + offset - size
    scores = scores.masked_fill((key < 0) | (key > query) | (key <= query - window), -torch.inf)
    results = scores.softmax(-1) @ with_previous(blocks(v)), scores.logsumexp(-1, keepdim=True)
    out, log_mass = (x.flatten(2, 3)[:, :, :length].transpose(1, 2) for x in results)
    return out, log_mass
