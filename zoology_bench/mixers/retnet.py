"""RetNet's multi-scale retention (arXiv 2307.08621).

S_t = a S_(t-1) + k_t v_t^T, with a = 1 - 2^(-5 - head);  y = RMSNorm(S_t^T q_t) * silu(W x)
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoology_bench.errors import Count, Positive
from zoology_bench.mixers.layers import HeadOutput, Positions, linear, split_heads
from zoology_bench.ops.indexing import take
from zoology_bench.ops.linear_attention import decayed_linear_attention
from zoology_bench.ops.positions import rotary


class RetNet(nn.Module):
    def __init__(
        self,
        d_model: int,
        *,
        n_layers: int = 1,
        n_heads: Count | None = None,
        positions: Positions = "rotary",
        init_std: Positive | None = None,
    ) -> None:
        super().__init__()
        self.heads = n_heads, dim = split_heads(d_model, n_heads)
        self.positions = positions
        self.qkv = nn.ModuleList(linear(d_model, n * d_model, init_std) for n in (1, 1, 2))
        self.gate = linear(d_model, 2 * d_model, init_std)
        self.out = HeadOutput((n_heads, 2 * dim), d_model, n_layers, init_std)

    def forward(self, x: Tensor, at: Tensor | None = None) -> Tensor:
        n_heads, dim = self.heads
        q, k, v = (w(x).unflatten(-1, (n_heads, -1)) for w in self.qkv)
        if self.positions == "rotary":
            q, k = rotary(q), rotary(k)
        head = torch.arange(
            n_heads, device=x.device, dtype=torch.promote_types(x.dtype, torch.float)
        )
        log_a = torch.log1p(-(2 ** (-5 - head)))[:, None].expand(1, x.shape[1], -1, -1)
        o = decayed_linear_attention(q * dim**-0.5, k, v, log_a)
        return self.out(take(o, at), F.silu(self.gate(take(x, at))))

    def state_size(self, length: int) -> int:
        n_heads, dim = self.heads
        return n_heads * dim * 2 * dim
