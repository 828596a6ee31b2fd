"""Kimi Delta Attention (arXiv 2510.26692): DeltaNet whose state decays channel by channel.

log a_t = -A softplus(W W x_t + b);  y = RMSNorm(S_t^T q_t) * sigmoid(W W x + b)
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoology_bench.mixers.deltanet import DeltaNet
from zoology_bench.mixers.layers import low_rank, step_bias
from zoology_bench.ops.indexing import take


class KDA(DeltaNet):
    def __init__(self, d_model: int, **settings: Any) -> None:
        super().__init__(d_model, **settings)
        n_heads, rank = self.value_heads
        self.step = low_rank(d_model, rank, d_model)
        self.dt_bias = step_bias(d_model)
        self.A_log = nn.Parameter(torch.empty(n_heads).uniform_(1, 16).log())
        self.gate = low_rank(d_model, rank, math.prod(self.value_heads), bias=True)

    def forward(self, x: Tensor, at: Tensor | None = None) -> Tensor:
        dt = F.softplus(self.step(x) + self.dt_bias).unflatten(-1, self.heads)
        o = self.recall(x, -self.A_log.exp()[:, None] * dt)
        return self.out(take(o, at), self.gate(take(x, at)).sigmoid())
