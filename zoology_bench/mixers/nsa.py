"""Native Sparse Attention (arXiv 2502.11089): a gated sum of three attentions.

compressed   over one key and value per finished block, and a learned slot
selected     over the tokens of the best-scoring blocks, and of the current one
window       over the latest tokens
"""

from typing import Any

import torch
from torch import Tensor, nn

from zoology_bench.errors import Count
from zoology_bench.mixers.attention import Attention
from zoology_bench.mixers.layers import linear, split_heads
from zoology_bench.ops.attention import masked_attention
from zoology_bench.ops.indexing import take


class NSA(Attention):
    def __init__(
        self,
        d_model: int,
        *,
        n_heads: Count | None = None,
        block: Count = 8,
        selected: Count = 4,
        window: Count = 16,
        **settings: Any,
    ) -> None:
        super().__init__(d_model, n_heads=split_heads(d_model, n_heads)[0], dropout=0, **settings)
        self.block, self.selected, self.window = block, selected, window
        self.compress_keys, self.compress_values = (Compress(self.heads, block) for _ in range(2))
        self.gates = linear(d_model, 3 * self.heads[0], bias=True)

    def forward(self, x: Tensor, at: Tensor | None = None) -> Tensor:
        q, k, v = (w(x).unflatten(-1, self.heads) for w in (self.query, self.key, self.value))
        t = torch.arange(x.shape[1], device=x.device)
        own_block, age = t // self.block, t[:, None] - t

        keys, values = self.compress_keys(k), self.compress_values(v)
        blocks = torch.arange(-1, keys.shape[1] - 1, device=x.device)  # -1 is the learned slot
        finished = blocks < own_block[:, None]
        compressed = masked_attention(q, keys, values, finished)

        with torch.no_grad():
            scores = torch.einsum("bthd,bshd->bhts", q, keys[:, 1:])
            scores = scores.masked_fill(~finished[:, 1:], -torch.inf)
            best = scores.topk(min(self.selected, scores.shape[-1])).indices
            chosen = scores.new_zeros(*scores.shape[:3], len(blocks), dtype=torch.bool)
            # An unfinished block may be among them: the causal mask leaves only what is allowed.
            chosen = chosen.scatter(-1, best, True)[..., own_block] | (
                own_block[:, None] == own_block
            )
        q, k = self.place(q), self.place(k)
        selected = masked_attention(q, k, v, chosen & (age >= 0))
        window = masked_attention(q, k, v, (age >= 0) & (age < self.window))

        g = self.gates(x).sigmoid().unflatten(-1, (3, -1, 1)).unbind(2)
        return self.out(take(g[0] * compressed + g[1] * selected + g[2] * window, at).flatten(2))

    def state_size(self, length: int) -> int:
        """Any block may be selected later, so every key and value stays."""
        return 2 * self.out.in_features * (length + length // self.block)


class Compress(nn.Module):
    """(batch, length, heads, dim) -> the learned slot, then one vector per whole block."""

    def __init__(self, heads: tuple[int, int], block: int) -> None:
        super().__init__()
        n_heads, dim = heads
        self.offsets = nn.Parameter(torch.zeros(n_heads, block, dim))
        self.slot = nn.Parameter(torch.zeros(1, 1, n_heads, dim))
        flat = block * dim
        self.mlp = nn.Sequential(
            linear(flat, flat, bias=True), nn.ReLU(), linear(flat, dim, bias=True)
        )

    def forward(self, x: Tensor) -> Tensor:
        size = self.offsets.shape[1]
        whole = x.shape[1] // size
        blocks = x[:, : whole * size].unflatten(1, (whole, size)).transpose(2, 3) + self.offsets
        slot = self.slot.expand(len(x), -1, -1, -1).to(x.dtype)
        return torch.cat([slot, self.mlp(blocks.flatten(-2))], 1)
