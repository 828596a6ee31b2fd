"""S4D (arXiv 2206.11893): a diagonal, time-invariant state space for each channel.

h_t = A' h_(t-1) + B' u_t;  y_t = 2 Re(C . h_t) + D u_t
A' = (1 + dt A / 2) / (1 - dt A / 2);  B' = dt B / (1 - dt A / 2)
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoology_bench.errors import Count, Positive, require
from zoology_bench.mixers.layers import output_linear
from zoology_bench.ops.state_space import modal_conv


class S4D(nn.Module):
    """The filter, then GELU and a gated linear unit."""

    def __init__(
        self,
        d_model: int,
        *,
        n_layers: int = 1,
        d_state: Count = 64,
        init_std: Positive | None = None,
    ) -> None:
        super().__init__()
        self.filter = DiagonalFilter(d_model, d_state)
        self.out = output_linear(d_model, 2 * d_model, n_layers, init_std, bias=True)

    def forward(self, x: Tensor) -> Tensor:
        return F.glu(self.out(F.gelu(self.filter(x))))

    def state_size(self, length: int) -> int:
        return self.out.in_features * self.filter.d_state


class DiagonalFilter(nn.Module):
    """If there are more channels than filters, the filters repeat."""

    def __init__(self, filters: int, d_state: int) -> None:
        super().__init__()
        require(d_state % 2 == 0, f"d_state={d_state} must be even: modes are complex.")
        self.d_state, modes = d_state, d_state // 2
        self.log_dt = nn.Parameter(torch.empty(filters, 1).uniform_(math.log(1e-3), math.log(1e-1)))
        self.log_damping = nn.Parameter(torch.full((filters, modes), math.log(0.5)))
        self.frequency = nn.Parameter(math.pi * torch.arange(modes).repeat(filters, 1))
        self.B = nn.Parameter(torch.tensor([1.0, 0.0]).repeat(filters, modes, 1))
        self.C = nn.Parameter(torch.randn(filters, modes, 2) * 0.5**0.5)
        self.D = nn.Parameter(torch.randn(filters))

    def forward(self, u: Tensor) -> Tensor:
        precise = torch.promote_types(u.dtype, torch.float32)  # there is no complex bfloat16
        A = torch.stack([-self.log_damping.exp(), self.frequency], -1)
        A, B, C = (torch.view_as_complex(z.to(precise)) for z in (A, self.B, self.C))
        dt = self.log_dt.to(precise).exp()
        y = modal_conv(u, (1 + dt * A / 2) / (1 - dt * A / 2), C * dt * B / (1 - dt * A / 2))
        return y + self.D.repeat(u.shape[-1] // len(self.D)) * u

    def optimizer_settings(self) -> dict[str, dict[str, float]]:
        return {name: {"weight_decay": 0.0} for name in ("log_dt", "log_damping", "frequency", "B")}
