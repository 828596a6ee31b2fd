"""H3 (arXiv 2212.14052): linear attention whose two memories are state spaces.

k' = shift(k) + D k;  S = S4D(k' v^T), per head;  o_t = S_t^T q_t
"""

import torch
from torch import Tensor, nn

from zoology_bench.errors import Count, Positive
from zoology_bench.mixers.layers import (
    ShortConv,
    linear,
    output_linear,
    split_heads,
    through_outer_products,
)
from zoology_bench.mixers.s4d import DiagonalFilter


class H3(nn.Module):
    """Unless `n_heads` is given, heads have two channels."""

    def __init__(
        self,
        d_model: int,
        *,
        n_layers: int = 1,
        d_state: Count = 16,
        n_heads: Count | None = None,
        init_std: Positive | None = None,
    ) -> None:
        super().__init__()
        n_heads, self.head_dim = split_heads(d_model, n_heads or d_model // (2 - d_model % 2))
        self.qkv = nn.ModuleList(linear(d_model, d_model, init_std, bias=True) for _ in range(3))
        self.shift = ShortConv(d_model, d_state, bias=False)
        self.D = nn.Parameter(torch.randn(d_model))
        self.filter = DiagonalFilter(n_heads, d_state)
        self.out = output_linear(d_model, d_model, n_layers, init_std, bias=True)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (w(x) for w in self.qkv)
        k = self.shift(k) + self.D * k
        return self.out(through_outer_products(q, k, v, self.head_dim, self.filter))

    def state_size(self, length: int) -> int:
        return len(self.D) * self.head_dim * self.filter.d_state + self.shift.state_size(length)
