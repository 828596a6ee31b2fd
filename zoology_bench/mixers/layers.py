"""The small layers that mixers share."""

import math
from typing import Literal

import torch
from torch import Tensor, nn

from zoology_bench.errors import require
from zoology_bench.ops.convolution import short_conv

Positions = Literal["rotary", "learned", "none"]


def linear(
    inputs: int, outputs: int, std: float | None = None, *, bias: bool = False, gain: float = 1.0
) -> nn.Linear:
    """Normal weights and a zero bias. Unless `std` is given, the scale follows the width."""
    layer = nn.Linear(inputs, outputs, bias=bias)
    nn.init.normal_(layer.weight, std=gain * (std or 0.5 * inputs**-0.5))
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


def output_linear(
    inputs: int, outputs: int, n_layers: int, std: float | None = None, *, bias: bool = False
) -> nn.Linear:
    """Writes into the residual stream, so it starts smaller in deeper models, as in GPT-2."""
    return linear(inputs, outputs, std, bias=bias, gain=(2 * n_layers) ** -0.5)


def head_size(width: int, n_heads: int) -> int:
    require(width % n_heads == 0, f"n_heads={n_heads} does not divide the width {width}.")
    return width // n_heads


def heads_near(width: int, size: int) -> int:
    """The most heads that divide the width and are no smaller than about `size`."""
    return max(n for n in range(1, math.ceil(width / size) + 1) if width % n == 0)


def step_bias(size: int) -> nn.Parameter:
    """A bias whose softplus is log-uniform in [0.001, 0.1]: Mamba's initial step sizes."""
    step = torch.empty(size).uniform_(math.log(1e-3), math.log(1e-1)).exp()
    return nn.Parameter(step.expm1().log())


def lag_features(max_len: int) -> Tensor:
    """(max_len, 3): what the implicit filters of Hyena and BaseConv know about each lag."""
    angle = 1e-4 * 2 * math.pi * torch.arange(max_len) / max_len
    return torch.stack([torch.linspace(0, 1, max_len), angle.cos(), -angle.sin()], -1)


class ShortConv(nn.Module):
    """Causal depthwise convolution with a few taps. Row j of the kernel is lag j."""

    def __init__(self, channels: int, taps: int, *, bias: bool = True) -> None:
        super().__init__()
        bound = taps**-0.5
        self.kernel = nn.Parameter(torch.empty(taps, channels).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(channels).uniform_(-bound, bound)) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        return short_conv(x, self.kernel, self.bias)

    def state_size(self, length: int) -> int:
        taps, channels = self.kernel.shape
        return min(taps - 1, length) * channels
