"""RWKV-7's time mixing (arXiv 2503.14456).

S_t = (diag(w) - (kappa * a) kappa^T) S_(t-1) + k' v^T
y = g * (GroupNorm(S_t^T r) + (r . (bonus * k')) v)
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoology_bench.errors import Count
from zoology_bench.mixers.layers import Linear, split_heads
from zoology_bench.ops.indexing import previous
from zoology_bench.ops.linear_attention import generalized_delta_rule


class RWKV7(nn.Module):
    """Unless `n_heads` is given, heads have about 64 channels. The initialisation is RWKV's."""

    def __init__(
        self,
        d_model: int,
        *,
        layer_idx: int = 0,
        n_layers: int = 1,
        n_heads: Count | None = None,
        rank: Count = 16,
        gate_rank: Count = 64,
    ) -> None:
        super().__init__()
        self.heads = n_heads, dim = split_heads(d_model, n_heads, math.ceil(d_model / 64))
        depth, remaining = layer_idx / max(1, n_layers - 1), 1 - layer_idx / n_layers
        line, across = torch.linspace(0, 1, d_model), torch.linspace(-1, 1, dim).repeat(n_heads)
        zigzag, ramp = across * across.abs(), torch.arange(d_model) / d_model
        self.blends = nn.ParameterList(  # for r, w, k, v, a and g
            1 - ramp ** (power * remaining) for power in (0.2, 0.9, 0.7, 0.7, 0.9, 0.2)
        )
        self.receptance, self.key, self.value = (
            _orthogonal(d_model, d_model, g) for g in (1, 0.1, 1)
        )
        self.decay = _bottleneck(d_model, rank, nn.Tanh())
        self.decay_bias = nn.Parameter(-5.5 + 6 * line ** (1 + depth**0.3) + 2.5 * zigzag)
        self.rate = _bottleneck(d_model, rank, nn.Identity())
        self.rate_bias = nn.Parameter(-0.19 + 0.3 * zigzag + 0.4 * (line - 0.5))
        self.gate = _bottleneck(d_model, gate_rank, nn.Sigmoid())
        self.removal = nn.Parameter(0.71 - 0.1 * (line - 0.5))
        self.replacement = nn.Parameter(torch.full((d_model,), 1.02))
        self.bonus = nn.Parameter(torch.full((d_model,), -0.04))
        self.gain = nn.Parameter(torch.full((d_model,), ((layer_idx + 1) / n_layers) ** 0.7))
        self.shift = nn.Parameter(torch.zeros(d_model))
        self.output = _orthogonal(d_model, d_model, 0)

    def forward(self, x: Tensor) -> Tensor:
        change = previous(x) - x
        x_r, x_w, x_k, x_v, x_a, x_g = (x.addcmul(blend, change) for blend in self.blends)
        r, k, v = self.receptance(x_r), self.key(x_k), self.value(x_v)
        log_w = -math.exp(-0.5) * torch.sigmoid(self.decay(x_w) + self.decay_bias)
        a = torch.sigmoid(self.rate(x_a) + self.rate_bias)
        kappa, k = k * self.removal, k * (1 + (a - 1) * self.replacement)
        r, k, v, kappa, a, log_w, bonus = (
            y.unflatten(-1, self.heads) for y in (r, k, v, kappa, a, log_w, self.bonus)
        )
        o = generalized_delta_rule(r, k, v, F.normalize(kappa, dim=-1), a, log_w)
        o = F.layer_norm(o, self.heads[1:], eps=64e-5).flatten(2) * self.gain + self.shift
        o = o + ((r * k * bonus).sum(-1, keepdim=True) * v).flatten(2)
        return self.output(o * self.gate(x_g))

    def state_size(self, length: int) -> int:
        return len(self.gain) * (self.heads[1] + 1)  # S and the last input


def _orthogonal(inputs: int, outputs: int, gain: float) -> nn.Linear:
    layer = Linear(inputs, outputs, bias=False)
    nn.init.orthogonal_(layer.weight, gain)
    return layer


def _bottleneck(width: int, rank: int, activation: nn.Module) -> nn.Sequential:
    return nn.Sequential(_orthogonal(width, rank, 0), activation, _orthogonal(rank, width, 0.1))
