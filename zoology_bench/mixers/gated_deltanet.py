"""Gated DeltaNet (arXiv 2412.06464): DeltaNet whose state first decays, head by head.

log a_t = -A softplus(W x_t + b);  y = RMSNorm(S_t^T q_t) * silu(W x)
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoology_bench.errors import Count, Positive
from zoology_bench.mixers.deltanet import DeltaNet
from zoology_bench.mixers.layers import linear, step_bias
from zoology_bench.ops.indexing import take


class GatedDeltaNet(DeltaNet):
    def __init__(
        self,
        d_model: int,
        *,
        expand_v: Count = 2,
        init_std: Positive | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(d_model, expand_v=expand_v, init_std=init_std, **settings)
        n_heads = self.heads[0]
        self.step = linear(d_model, n_heads, init_std)
        self.dt_bias = step_bias(n_heads)
        self.A_log = nn.Parameter(torch.empty(n_heads).uniform_(0.01, 16).log())
        self.gate = linear(d_model, math.prod(self.value_heads), init_std)

    def forward(self, x: Tensor, at: Tensor | None = None) -> Tensor:
        log_a = -self.A_log.exp() * F.softplus(self.step(x) + self.dt_bias)
        o = self.recall(x, log_a[..., None])
        return self.out(take(o, at), F.silu(self.gate(take(x, at))))
