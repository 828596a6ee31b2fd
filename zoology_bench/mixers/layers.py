"""The small layers that mixers share."""

import math
from collections.abc import Callable
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoology_bench.errors import require
from zoology_bench.ops.convolution import short_conv
from zoology_bench.ops.dense import dense
from zoology_bench.ops.norm import normalise

Positions = Literal["rotary", "learned", "none"]


class Linear(nn.Linear):
    """`nn.Linear`, with the faster of the CPU's matrix products."""

    def forward(self, input: Tensor) -> Tensor:
        return dense(input, self.weight, self.bias)


def linear(
    inputs: int, outputs: int, std: float | None = None, *, bias: bool = False, gain: float = 1.0
) -> nn.Linear:
    """(..., inputs) -> (..., outputs). Unless `std` is given, the scale follows the width."""
    layer = Linear(inputs, outputs, bias=bias)
    nn.init.normal_(layer.weight, std=gain * (std or 0.5 * inputs**-0.5))
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


def output_linear(
    inputs: int, outputs: int, n_layers: int, std: float | None = None, *, bias: bool = False
) -> nn.Linear:
    """(..., inputs) -> (..., outputs), for the residual stream: smaller in deeper models."""
    return linear(inputs, outputs, std, bias=bias, gain=(2 * n_layers) ** -0.5)


def split_heads(width: int, n_heads: int | None, usual: int = 2) -> tuple[int, int]:
    """(heads, size). Unless their number is given: the most, up to `usual`, that fit the width."""
    n_heads = n_heads or max(n for n in range(1, usual + 1) if width % n == 0)
    require(width % n_heads == 0, f"n_heads={n_heads} does not divide the width {width}.")
    return n_heads, width // n_heads


def low_rank(inputs: int, rank: int, outputs: int, *, bias: bool = False) -> nn.Sequential:
    """(..., inputs) -> (..., rank) -> (..., outputs)"""
    return nn.Sequential(linear(inputs, rank), linear(rank, outputs, bias=bias))


def step_bias(size: int) -> nn.Parameter:
    """A bias whose softplus is log-uniform in [0.001, 0.1]: Mamba's initial step sizes."""
    step = torch.empty(size).uniform_(math.log(1e-3), math.log(1e-1)).exp()
    return nn.Parameter(step.expm1().log())


def lag_features(max_len: int) -> Tensor:
    """(max_len, 3): what the implicit filters of Hyena and BaseConv know about each lag."""
    angle = 1e-4 * 2 * math.pi * torch.arange(max_len) / max_len
    return torch.stack([torch.linspace(0, 1, max_len), angle.cos(), -angle.sin()], -1)


def dots(q: Tensor, k: Tensor) -> Tensor:
    """(batch, heads, queries, keys): q . k / sqrt(dim)"""
    return torch.einsum("bthd,bshd->bhts", q, k) * q.shape[-1] ** -0.5


def through_outer_products(
    q: Tensor, k: Tensor, v: Tensor, head_dim: int, filtered: Callable[[Tensor], Tensor]
) -> Tensor:
    """Per head, filter each entry of k v^T over time and read the result with q.

    `filtered` gets the heads as the fastest axis, which is long enough to vectorise.
    """
    q, k, v = (x.unflatten(-1, (-1, head_dim)).mT.contiguous() for x in (q, k, v))
    products = k[:, :, :, None] * v[:, :, None]
    S = filtered(products.flatten(2)).view(products.shape)
    return (q[:, :, :, None] * S).sum(2).mT.flatten(2)


class ShortConv(nn.Module):
    """Causal depthwise convolution on (batch, length, channels), with `nn.Conv1d`'s parameters."""

    def __init__(self, channels: int, taps: int, *, bias: bool = True) -> None:
        super().__init__()
        bound = taps**-0.5
        by_lag = torch.empty(taps, channels).uniform_(-bound, bound)
        self.weight = nn.Parameter(by_lag.flip(0).T[:, None].contiguous())
        self.bias = nn.Parameter(torch.empty(channels).uniform_(-bound, bound)) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        return short_conv(x, self.weight[:, 0].T.flip(0), self.bias)

    def state_size(self, length: int) -> int:
        channels, _, taps = self.weight.shape
        return min(taps - 1, length) * channels


class ConvHeads(nn.Module):
    """silu(conv(W x)), split into heads: how the DeltaNets make q, k and v.

    (batch, length, d_model) -> (batch, length, *heads)
    """

    def __init__(self, d_model: int, heads: tuple[int, int], taps: int, std: float | None) -> None:
        super().__init__()
        self.heads = heads
        self.project = linear(d_model, math.prod(heads), std)
        self.conv = ShortConv(math.prod(heads), taps, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return F.silu(self.conv(self.project(x))).unflatten(-1, self.heads)


def project_normalised(
    x: Tensor, norm: nn.RMSNorm, project: nn.Linear, gate: Tensor | None = None
) -> Tensor:
    """project(norm(x) * gate), flattening any heads. The gain scales the weight: it is smaller."""
    size = x.shape[-1]
    x = normalise(x, size * (norm.eps or 0), size**0.5).flatten(2)
    weight = (project.weight.unflatten(1, (-1, size)) * norm.weight).flatten(1)
    return dense(x if gate is None else x * gate, weight)


class HeadOutput(nn.Module):
    """W (RMSNorm(o) * gate), normalised head by head: how the linear attentions end.

    o (batch, length, *heads) and gate (batch, length, heads * dim) -> (batch, length, d_model)
    """

    def __init__(
        self, heads: tuple[int, int], d_model: int, n_layers: int, std: float | None
    ) -> None:
        super().__init__()
        self.norm = nn.RMSNorm(heads[1], eps=1e-5)
        self.project = output_linear(math.prod(heads), d_model, n_layers, std)

    def forward(self, o: Tensor, gate: Tensor | None = None) -> Tensor:
        return project_normalised(o, self.norm, self.project, gate)
