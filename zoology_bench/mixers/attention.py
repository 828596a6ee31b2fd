"""Softmax attention (arXiv 1706.03762).

o_t = sum over s <= t of softmax_s(q_t . k_s / sqrt(dim)) v_s
"""

import torch
from torch import Tensor, nn

from zoology_bench.errors import Count, NonNegative, Positive, Probability
from zoology_bench.mixers.layers import Positions, dots, linear, output_linear, split_heads
from zoology_bench.ops.attention import ages, causal_attention
from zoology_bench.ops.indexing import take
from zoology_bench.ops.positions import rotary


class Attention(nn.Module):
    """`recency` makes the first of several rotary layers start out favouring recent tokens.

    It is a token's initial logit for itself. Without a curriculum, 16 saves thousands of steps in
    finding the previous token. It is off by default, as no other mixer gets such help.
    """

    def __init__(
        self,
        d_model: int,
        *,
        layer_idx: int = 0,
        n_layers: int = 1,
        n_heads: Count = 1,
        positions: Positions = "rotary",
        recency: NonNegative = 0.0,
        dropout: Probability = 0.0,
        init_std: Positive | None = None,
    ) -> None:
        super().__init__()
        self.heads = split_heads(d_model, n_heads)
        self.positions, self.dropout = positions, dropout
        self.query = linear(d_model, d_model, init_std, bias=True)
        self.key = linear(d_model, d_model, init_std, bias=True)
        self.value = linear(d_model, d_model, init_std, bias=True)
        self.out = output_linear(d_model, d_model, n_layers, init_std, bias=True)
        if positions == "rotary" and layer_idx == 0 and n_layers > 1:
            # Equal biases agree less the further rotary positions have turned them apart.
            for bias in (self.query.bias, self.key.bias):
                nn.init.constant_(bias, (recency * self.heads[1] ** -0.5) ** 0.5)

    def project(self, x: Tensor, at: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """q (batch, picks, heads, dim), and k and v (batch, length, heads, dim)."""
        q = self.query(take(x, at)).unflatten(-1, self.heads)
        k = self.key(x).unflatten(-1, self.heads)
        v = self.value(x).unflatten(-1, self.heads)
        return self.place(q, at), self.place(k), v

    def place(self, x: Tensor, at: Tensor | None = None) -> Tensor:
        return rotary(x, at) if self.positions == "rotary" else x

    def forward(self, x: Tensor, at: Tensor | None = None) -> Tensor:
        dropout = self.dropout if self.training else 0.0
        return self.out(causal_attention(*self.project(x, at), at, dropout).flatten(2))

    def state_size(self, length: int) -> int:
        return 2 * length * self.key.out_features

    def attention_weights(self, x: Tensor, at: Tensor) -> tuple[Tensor, Tensor]:
        q, k, _ = self.project(x, at)
        return dots(q, k).where(ages(at, x.shape[1]) >= 0, -torch.inf).softmax(-1), k
