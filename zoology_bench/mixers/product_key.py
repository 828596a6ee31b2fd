"""Product-key memory (arXiv 1907.05242): a channel mixer that reads a few rows of a table.

Slot (i, j) scores q1 . key1_i + q2 . key2_j, so n^2 slots are searched with 2n dot products.
y is the sum over heads of the softmax-weighted values of each head's top k slots.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoology_bench.errors import Count, Positive, require
from zoology_bench.mixers.layers import linear
from zoology_bench.mixers.mlp import StoredRows


class ProductKeyMemory(nn.Module):
    positionwise = True

    def __init__(
        self,
        d_model: int,
        *,
        slots: Count = 1024,
        n_heads: Count = 1,
        top_k: Count = 4,
        key_dim: Count = 16,
        value_lr_scale: Positive = 1.0,
    ) -> None:
        super().__init__()
        side = math.isqrt(slots)
        require(side * side == slots, f"slots={slots} is not a square; {side * side} is.")
        require(top_k <= side, f"top_k={top_k} exceeds the {side} sub-keys of {slots} slots.")
        self.top_k, self.value_lr_scale = top_k, value_lr_scale
        self.query = linear(d_model, n_heads * 2 * key_dim, bias=True)
        self.keys = nn.Parameter(torch.randn(n_heads, 2, side, key_dim) * key_dim**-0.5)
        self.values = nn.Parameter(torch.randn(slots, d_model) * 0.02)

    def search(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """(tokens, width) -> the best slots and their weights, each (tokens, heads, top_k)."""
        heads, _, side, key_dim = self.keys.shape
        q = self.query(x).view(-1, heads, 2, key_dim)
        scores, keys = torch.einsum("thpd,hpnd->thpn", q, self.keys).topk(self.top_k)
        pairs = scores[:, :, 0, :, None] + scores[:, :, 1, None, :]
        best, pair = pairs.flatten(-2).topk(self.top_k)
        row = keys[:, :, 0].gather(-1, pair // self.top_k)
        column = keys[:, :, 1].gather(-1, pair % self.top_k)
        return row * side + column, best.softmax(-1)

    def forward(self, x: Tensor) -> Tensor:
        slots, weights = (part.flatten(1) for part in self.search(x.flatten(0, 1)))
        # Going through the rows in use keeps the gradient's size apart from the table's.
        rows, slots = slots.unique(return_inverse=True)
        values = F.embedding(rows, self.values, sparse=getattr(self.values, "sparse_grad", False))
        y = F.embedding_bag(slots, values, per_sample_weights=weights.to(values.dtype), mode="sum")
        return y.view_as(x)

    def optimizer_settings(self) -> dict[str, dict[str, float]]:
        return {"values": {"lr_scale": self.value_lr_scale, "sparse": True}}

    def stored_rows(self, x: Tensor) -> StoredRows:
        slots, weights = (part.flatten(1) for part in self.search(x))
        # A slot that several heads read counts once, with all their weight.
        same = slots[:, :, None] == slots[:, None, :]
        weights = (same * weights[:, None]).sum(-1) * ~same.tril(-1).any(-1)
        return slots, weights[..., None] * self.values[slots], len(self.values)
