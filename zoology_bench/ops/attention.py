"""Softmax attention. q, k and v are (batch, length, heads, dim)."""

import torch
import torch.nn.functional as F
from torch import Tensor


def masked_attention(
    q: Tensor, k: Tensor, v: Tensor, visible: Tensor | None, dropout: float = 0.0
) -> Tensor:
    """`visible` broadcasts to (batch, heads, queries, keys); None is the causal mask."""
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    return F.scaled_dot_product_attention(
        q, k, v, attn_mask=visible, dropout_p=dropout, is_causal=visible is None
    ).transpose(1, 2)


def causal_attention(
    q: Tensor, k: Tensor, v: Tensor, at: Tensor | None = None, dropout: float = 0.0
) -> Tensor:
    """With `at` (batch, picks), q holds the queries of those positions alone."""
    keys = torch.arange(k.shape[1], device=k.device)
    visible = None if at is None else keys <= at[:, None, :, None]
    return masked_attention(q, k, v, visible, dropout)
