"""Mamba-3, single input and output (arXiv 2603.15569).

Mamba-2 with a trapezoid rule in place of the convolution, a decay rate that depends on the
token, and B and C turned by angles that depend on it too. `trapezoid_ssd` has the recurrence.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoology_bench.errors import Count, Positive
from zoology_bench.mixers.layers import linear, output_linear, split_heads, step_bias
from zoology_bench.ops.indexing import take
from zoology_bench.ops.state_space import trapezoid_ssd

SLOWEST = 1e-4


class Mamba3(nn.Module):
    """Unless `n_heads` is given, heads have about 64 channels."""

    def __init__(
        self,
        d_model: int,
        *,
        n_layers: int = 1,
        d_state: Count = 16,
        expand: Count = 2,
        n_heads: Count | None = None,
        init_std: Positive | None = None,
    ) -> None:
        super().__init__()
        inner = expand * d_model
        self.heads = n_heads, _ = split_heads(inner, n_heads, math.ceil(inner / 64))
        self.sizes = [d_state, d_state, n_heads, n_heads, n_heads, d_state // 4]
        self.z_proj, self.u_proj = (linear(d_model, inner, init_std) for _ in range(2))
        self.select = linear(d_model, sum(self.sizes), init_std)
        self.dt_bias = step_bias(n_heads)
        self.B_norm, self.C_norm = (nn.RMSNorm(d_state, eps=1e-5) for _ in range(2))
        self.B_bias, self.C_bias = (nn.Parameter(torch.ones(n_heads, d_state)) for _ in range(2))
        self.D = nn.Parameter(torch.ones(n_heads))
        self.out_proj = output_linear(inner, d_model, n_layers, init_std)

    def forward(self, x: Tensor, at: Tensor | None = None) -> Tensor:
        u = self.u_proj(x).unflatten(-1, self.heads)
        B, C, dt, A, trapezoid, theta = self.select(x).to(self.D.dtype).split(self.sizes, -1)
        B, C = self.B_norm(B)[:, :, None] + self.B_bias, self.C_norm(C)[:, :, None] + self.C_bias
        dt, A = F.softplus(dt + self.dt_bias), -F.softplus(A).clamp(min=SLOWEST)
        o = trapezoid_ssd(u, dt, A, B, C, trapezoid, theta)
        y = take(o, at).addcmul(self.D[:, None], take(u, at)).flatten(2)
        return self.out_proj(y * F.silu(self.z_proj(take(x, at))))

    def state_size(self, length: int) -> int:
        (heads, dim), d_state, angles = self.heads, self.sizes[0], self.sizes[-1]
        return heads * (d_state * dim + d_state + dim + angles)  # S, the last B and u, the angles
