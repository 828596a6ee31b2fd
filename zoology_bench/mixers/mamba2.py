"""Mamba-2 (arXiv 2405.21060).

S_t = exp(-A dt_t) S_(t-1) + B_t (dt_t u_t)^T;  y = RMSNorm((S_t^T C_t + D u_t) * silu(z_t))
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoology_bench.errors import Count, Positive
from zoology_bench.mixers.layers import (
    ShortConv,
    linear,
    output_linear,
    project_normalised,
    split_heads,
    step_bias,
)
from zoology_bench.ops.dense import dense
from zoology_bench.ops.indexing import take
from zoology_bench.ops.state_space import ssd


class Mamba2(nn.Module):
    """Unless `n_heads` is given, heads have about 64 channels. Loads mamba-ssm's state dicts."""

    def __init__(
        self,
        d_model: int,
        *,
        n_layers: int = 1,
        d_state: Count = 16,
        expand: Count = 2,
        n_heads: Count | None = None,
        taps: Count = 4,
        init_std: Positive | None = None,
    ) -> None:
        super().__init__()
        inner = expand * d_model
        self.heads = n_heads, _ = split_heads(inner, n_heads, math.ceil(inner / 64))
        self.sizes = [inner, d_state, d_state]
        self.in_proj = linear(d_model, inner + sum(self.sizes) + n_heads, init_std)
        self.conv1d = ShortConv(sum(self.sizes), taps)
        self.dt_bias = step_bias(n_heads)
        self.A_log = nn.Parameter(torch.empty(n_heads).uniform_(1, 16).log())
        self.D = nn.Parameter(torch.ones(n_heads))
        self.norm = nn.RMSNorm(inner, eps=1e-5)
        self.out_proj = output_linear(inner, d_model, n_layers, init_std)

    def forward(self, x: Tensor, at: Tensor | None = None) -> Tensor:
        # Splitting the weight, not the product, keeps each part contiguous.
        w_z, w_ubc, w_dt = self.in_proj.weight.split([self.sizes[0], sum(self.sizes), len(self.D)])
        u, B, C = F.silu(self.conv1d(dense(x, w_ubc))).split(self.sizes, -1)
        u = u.unflatten(-1, self.heads)
        dt = F.softplus(dense(x, w_dt, self.dt_bias))
        o = ssd(u, dt, -self.A_log.exp(), B, C)
        y = take(o, at).addcmul(self.D[:, None], take(u, at)).flatten(2)
        return project_normalised(y * F.silu(dense(take(x, at), w_z)), self.norm, self.out_proj)

    def state_size(self, length: int) -> int:
        inner, d_state, _ = self.sizes
        return inner * d_state + self.conv1d.state_size(length)
