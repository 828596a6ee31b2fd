"""Scatterbrain (arXiv 2110.15343): exact attention nearby, random features for the rest.

A pair weighs exp(q . k / sqrt(dim)) inside the window and its unbiased estimate
phi(q) . phi(k) outside, under one normaliser. With x' = x / dim^(1/4),

    phi(x) = exp([W x', -W x'] - |x'|^2 / 2) / sqrt(features)
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoology_bench.errors import Count, require
from zoology_bench.mixers.layers import dots
from zoology_bench.mixers.sliding_window import SlidingWindow
from zoology_bench.ops.attention import ages, window_attention
from zoology_bench.ops.dense import dense
from zoology_bench.ops.indexing import take
from zoology_bench.ops.linear_attention import decayed_linear_attention

TINY = 1e-20


class Scatterbrain(SlidingWindow):
    directions: Tensor

    def __init__(self, d_model: int, *, features: Count = 32, **settings: Any) -> None:
        super().__init__(d_model, **settings)
        require(features % 2 == 0, f"features={features} must be even.")
        rows, dim = features // 2, self.heads[1]
        blocks = [nn.init.orthogonal_(torch.empty(dim, dim)) for _ in range(math.ceil(rows / dim))]
        half = torch.cat(blocks)[:rows] * torch.randn(rows, dim).norm(dim=1, keepdim=True)
        self.register_buffer("directions", torch.cat([half, -half]))

    def log_phi(self, x: Tensor) -> Tensor:
        x = x * x.shape[-1] ** -0.25
        normaliser = x.square().sum(-1, keepdim=True) + math.log(len(self.directions))
        return dense(x, self.directions) - normaliser / 2

    def forward(self, x: Tensor, at: Tensor | None = None) -> Tensor:
        q, k, v = self.project(x)
        near, near_mass = window_attention(q, k, v, self.window)

        def leaving(y: Tensor) -> Tensor:
            """Each token at the moment that it drops out of the window."""
            delay = min(self.window, y.shape[1])
            return F.pad(y[:, : y.shape[1] - delay], (0, 0, 0, 0, delay, 0))

        log_q = self.log_phi(q)
        top = log_q.amax(-1, keepdim=True).detach()  # the query's own, so nothing leaks
        phi_k, v_and_one = leaving(self.log_phi(k).exp()), leaving(F.pad(v, (0, 1), value=1.0))
        sums = decayed_linear_attention((log_q - top).exp(), phi_k, v_and_one)
        mass = sums[..., -1:] + TINY
        far_share = torch.sigmoid(top + mass.log() - near_mass) * v_and_one[..., -1:]
        o = near + far_share * (sums[..., :-1] / mass - near)
        return self.out(take(o, at).flatten(2))

    def state_size(self, length: int) -> int:
        heads, dim = self.heads
        return super().state_size(length) + heads * len(self.directions) * (dim + 1)

    def attention_weights(self, x: Tensor, at: Tensor) -> tuple[Tensor, Tensor]:
        (q, k, _), age = self.project(x, at), ages(at, x.shape[1])
        phi_q, phi_k = (self.log_phi(y).double().exp() for y in (q, k))
        far = torch.einsum("bthf,bshf->bhts", phi_q, phi_k).log().to(q.dtype)
        return dots(q, k).where(age < self.window, far).where(age >= 0, -torch.inf).softmax(-1), k
