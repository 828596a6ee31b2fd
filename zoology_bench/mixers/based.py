"""Based's Taylor linear attention (arXiv 2402.18668).

o_t = sum w_ts v_s / sum w_ts, with w = 1 + c + c^2 / 2 and c = q_t . k_s / sqrt(feature_dim)
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoology_bench.errors import Count, Positive
from zoology_bench.mixers.layers import dots, linear, output_linear, split_heads
from zoology_bench.ops.attention import ages
from zoology_bench.ops.dense import dense
from zoology_bench.ops.indexing import take
from zoology_bench.ops.linear_attention import decayed_linear_attention


class Based(nn.Module):
    factors: Tensor

    def __init__(
        self,
        d_model: int,
        *,
        n_layers: int = 1,
        n_heads: Count = 1,
        feature_dim: Count = 16,
        init_std: Positive | None = None,
    ) -> None:
        super().__init__()
        self.heads = split_heads(d_model, n_heads)
        keys = n_heads * feature_dim
        self.qkv = nn.ModuleList(linear(d_model, n, init_std) for n in (keys, keys, d_model))
        self.out = output_linear(d_model, d_model, n_layers, init_std)
        # A feature is a product of two entries of (1, x), each pair once. Matrices pick them.
        i, j = torch.triu_indices(feature_dim + 1, feature_dim + 1)
        entries = torch.diag(torch.tensor([1.0] + [feature_dim**-0.25] * feature_dim))
        squares = torch.where((i == j) & (i > 0), 0.5**0.5, 1.0)
        factors = torch.stack([entries[i] * squares[:, None], entries[j]])
        self.register_buffer("factors", factors, persistent=False)

    def features(self, x: Tensor) -> Tensor:
        """features(q) . features(k) = 1 + c + c^2 / 2"""
        x = F.pad(x, (1, 0), value=1.0)
        return dense(x, self.factors[0]) * dense(x, self.factors[1])

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (w(x).unflatten(-1, (self.heads[0], -1)) for w in self.qkv)
        v_and_one = F.pad(v, (0, 1), value=1.0)
        sums = decayed_linear_attention(self.features(q), self.features(k), v_and_one)
        return self.out((sums[..., :-1] / sums[..., -1:]).flatten(2))  # every w is at least 1/2

    def state_size(self, length: int) -> int:
        n_heads, dim = self.heads
        return n_heads * self.factors.shape[1] * (dim + 1)

    def attention_weights(self, x: Tensor, at: Tensor) -> tuple[Tensor, Tensor]:
        q, k, _ = (w(x).unflatten(-1, (self.heads[0], -1)) for w in self.qkv)
        c = dots(take(q, at), k)
        return F.normalize((1 + c + c * c / 2) * (ages(at, x.shape[1]) >= 0), 1, -1), k
