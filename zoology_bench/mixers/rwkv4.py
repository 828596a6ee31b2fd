"""RWKV-4's time mixing (arXiv 2305.13048).

y_t = sigmoid(r_t) * the mean of v, weighted by exp(k_s - (t - 1 - s) exp(w)) for s < t
                                           and by exp(u + k_t) for s = t
"""

import math

import torch
from torch import Tensor, nn

from zoology_bench.errors import Positive
from zoology_bench.mixers.layers import linear, output_linear
from zoology_bench.ops.indexing import previous
from zoology_bench.ops.scan import wkv


class RWKV4(nn.Module):
    def __init__(
        self,
        d_model: int,
        *,
        layer_idx: int = 0,
        n_layers: int = 1,
        init_std: Positive | None = None,
    ) -> None:
        super().__init__()
        depth, remaining = layer_idx / max(1, n_layers - 1), 1 - layer_idx / n_layers
        channel = torch.arange(d_model)
        ramp = channel / d_model
        self.time_decay = nn.Parameter(
            -5 + 8 * torch.linspace(0, 1, d_model) ** (0.7 + 1.3 * depth)
        )
        self.time_first = nn.Parameter(math.log(0.3) + 0.5 * ((channel + 1) % 3 - 1))
        self.time_mix_key = nn.Parameter(ramp**remaining)
        self.time_mix_value = nn.Parameter(ramp**remaining + 0.3 * depth)
        self.time_mix_receptance = nn.Parameter(ramp ** (remaining / 2))
        self.key, self.value, self.receptance = (
            linear(d_model, d_model, init_std) for _ in range(3)
        )
        self.output = output_linear(d_model, d_model, n_layers, init_std)

    def forward(self, x: Tensor) -> Tensor:
        before = previous(x)
        change = x - before
        k = self.key(before.addcmul(self.time_mix_key, change))
        v = self.value(before.addcmul(self.time_mix_value, change))
        r = self.receptance(before.addcmul(self.time_mix_receptance, change))
        return self.output(r.sigmoid() * wkv(v, k, self.time_decay.exp(), self.time_first))

    def state_size(self, length: int) -> int:
        return 4 * len(self.time_decay)  # numerator, denominator, their scale, and the last input
