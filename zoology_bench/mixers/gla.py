"""Gated linear attention (arXiv 2312.06635).

S_t = diag(a_t) S_(t-1) + k_t v_t^T, with a = sigmoid(W W x + b)^(1/16)
y = RMSNorm(S_t^T q_t) * silu(W x)
"""

import math

import torch.nn.functional as F
from torch import Tensor, nn

from zoology_bench.errors import Count, Positive
from zoology_bench.mixers.layers import HeadOutput, linear, low_rank, split_heads
from zoology_bench.ops.indexing import take
from zoology_bench.ops.linear_attention import decayed_linear_attention


class GLA(nn.Module):
    def __init__(
        self,
        d_model: int,
        *,
        n_layers: int = 1,
        n_heads: Count | None = None,
        init_std: Positive | None = None,
    ) -> None:
        super().__init__()
        self.heads = n_heads, dim = split_heads(d_model, n_heads)
        self.key_dim = math.ceil(dim / 2)
        keys = n_heads * self.key_dim
        self.qkv = nn.ModuleList(linear(d_model, n, init_std) for n in (keys, keys, d_model))
        self.forget = low_rank(d_model, 16, keys, bias=True)
        self.gate = linear(d_model, d_model, init_std)
        self.out = HeadOutput(self.heads, d_model, n_layers, init_std)

    def forward(self, x: Tensor, at: Tensor | None = None) -> Tensor:
        q, k, v, forget = (
            w(x).unflatten(-1, (self.heads[0], -1)) for w in (*self.qkv, self.forget)
        )
        o = decayed_linear_attention(q * self.key_dim**-0.5, k, v, F.logsigmoid(forget) / 16)
        return self.out(take(o, at), F.silu(self.gate(take(x, at))))

    def state_size(self, length: int) -> int:
        return self.key_dim * math.prod(self.heads)
