"""Hyena of order 2 (arXiv 2302.10866).

x1, x2, v = short_conv(W x);  u = x1 * v;  y = x2 * (h conv u + D * u)
"""

import math

import torch
from torch import Tensor, nn

from zoology_bench.errors import Count, Positive
from zoology_bench.mixers.layers import (
    ShortConv,
    lag_features,
    linear,
    output_linear,
    split_heads,
    through_outer_products,
)
from zoology_bench.ops.convolution import long_conv
from zoology_bench.ops.indexing import take


class Hyena(nn.Module):
    """With `n_heads`, each head's filter acts on the outer product x1 v^T (arXiv 2310.18780)."""

    def __init__(
        self,
        d_model: int,
        max_len: int,
        *,
        n_layers: int = 1,
        n_heads: Count | None = None,
        taps: Count = 3,
        filter_width: Count = 64,
        init_std: Positive | None = None,
    ) -> None:
        super().__init__()
        self.max_len = max_len
        n_heads, self.head_dim = split_heads(d_model, n_heads or d_model)
        self.projections = nn.ModuleList(
            linear(d_model, d_model, init_std, bias=True) for _ in range(3)
        )
        self.convs = nn.ModuleList(ShortConv(d_model, taps) for _ in range(3))
        self.filter = HyenaFilter(n_heads, max_len, filter_width, init_std)
        self.out = output_linear(d_model, d_model, n_layers, init_std, bias=True)

    def forward(self, x: Tensor, at: Tensor | None = None) -> Tensor:
        x1, x2, v = (conv(w(x)) for w, conv in zip(self.projections, self.convs, strict=True))
        h = self.filter(x.shape[1])
        if self.head_dim == 1:
            return self.out(take(x2, at) * take(long_conv(x1 * v, h), at))
        h = h.repeat(1, self.head_dim**2)
        y = through_outer_products(x2, x1, v, self.head_dim, lambda u: long_conv(u, h))
        return self.out(take(y, at))

    def state_size(self, length: int) -> int:
        buffers = sum(c.state_size(length) for c in self.modules() if isinstance(c, ShortConv))
        return length * self.out.in_features * self.head_dim + buffers


class HyenaFilter(nn.Module):
    """h = MLP(lag) * exp(-rate * lag), with sine activations and the skip D added at lag 0."""

    window: Tensor

    def __init__(self, channels: int, max_len: int, width: int, init_std: float | None) -> None:
        super().__init__()
        self.lags = nn.Parameter(lag_features(max_len))
        self.hidden = nn.ModuleList(
            linear(inputs, width, init_std, bias=True) for inputs in (3, width, width)
        )
        self.frequency = nn.Parameter(torch.ones(width))
        self.out = linear(width, channels, init_std)
        self.skip = nn.Parameter(torch.randn(channels))
        rates = torch.linspace(math.log(100) / 1.5, math.log(100) / 0.3, channels)
        self.register_buffer("window", (-torch.linspace(0, 1, max_len)[:, None] * rates).exp())

    def forward(self, length: int) -> Tensor:
        z = self.lags[:length]
        for layer in self.hidden:
            z = torch.sin(self.frequency * layer(z))
        h = self.out(z) * self.window[:length]
        h[0] += self.skip
        return h
