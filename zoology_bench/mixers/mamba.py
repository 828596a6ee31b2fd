"""Mamba (arXiv 2312.00752).

h_t = exp(A dt_t) h_(t-1) + dt_t u_t B_t^T;  y = (h_t C_t + D u_t) * silu(z_t)
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoology_bench.errors import Count, Positive
from zoology_bench.mixers.layers import ShortConv, linear, output_linear, step_bias
from zoology_bench.ops.dense import dense
from zoology_bench.ops.indexing import take
from zoology_bench.ops.scan import selective_scan


class Mamba(nn.Module):
    """Loads mamba-ssm's state dicts."""

    def __init__(
        self,
        d_model: int,
        *,
        n_layers: int = 1,
        d_state: Count = 16,
        expand: Count = 2,
        taps: Count = 4,
        init_std: Positive | None = None,
    ) -> None:
        super().__init__()
        inner, rank = expand * d_model, math.ceil(d_model / 16)
        self.sizes = [rank, d_state, d_state]
        self.in_proj = linear(d_model, 2 * inner, init_std)
        self.conv1d = ShortConv(inner, taps)
        self.x_proj = linear(inner, sum(self.sizes), init_std)
        self.dt_proj = nn.Linear(rank, inner)  # its default weights are within +-rank^-0.5
        self.dt_proj.bias = step_bias(inner)
        self.A_log = nn.Parameter(torch.arange(1.0, d_state + 1).log().repeat(inner, 1))
        self.D = nn.Parameter(torch.ones(inner))
        self.out_proj = output_linear(inner, d_model, n_layers, init_std)

    def forward(self, x: Tensor, at: Tensor | None = None) -> Tensor:
        w_u, w_z = self.in_proj.weight.chunk(2)
        u = F.silu(self.conv1d(dense(x, w_u)))
        code, B, C = self.x_proj(u).split(self.sizes, -1)
        o = selective_scan(u, F.softplus(self.dt_proj(code)), -self.A_log.exp(), B, C)
        y = take(o, at).addcmul(self.D, take(u, at))
        return self.out_proj(y * F.silu(dense(take(x, at), w_z)))

    def state_size(self, length: int) -> int:
        return self.A_log.numel() + self.conv1d.state_size(length)

    def optimizer_settings(self) -> dict[str, dict[str, float]]:
        return {"A_log": {"weight_decay": 0.0}}
