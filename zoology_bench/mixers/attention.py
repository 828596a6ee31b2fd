"""Softmax attention (arXiv 1706.03762).

o_t = sum over s <= t of softmax_s(q_t . k_s / sqrt(dim)) v_s
"""

import torch
from torch import Tensor, nn

from zoology_bench.errors import Count, NonNegative, Positive, Probability
from zoology_bench.mixers.layers import (
    Linear,
    Positions,
    ages,
    dots,
    linear,
    output_linear,
    split_heads,
)
from zoology_bench.ops.attention import causal_attention
from zoology_bench.ops.dense import dense
from zoology_bench.ops.indexing import take
from zoology_bench.ops.rotary import rotary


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
        return *self.queries_and_keys(x, at), self.value(x).unflatten(-1, self.heads)

    def queries_and_keys(self, x: Tensor, at: Tensor | None) -> tuple[Tensor, Tensor]:
        q, k = (y.unflatten(-1, self.heads) for y in (self.query(take(x, at)), self.key(x)))
        return self.place(q, at), self.place(k)

    def place(self, x: Tensor, at: Tensor | None = None) -> Tensor:
        return rotary(x, at) if self.positions == "rotary" else x

    def forward(self, x: Tensor, at: Tensor | None = None) -> Tensor:
        dropout = self.dropout if self.training else 0.0
        if dropout or self.heads[0] > 1 or not self._plain_values():
            return self.out(causal_attention(*self.project(x, at), at, dropout).flatten(2))
        # The weights sum to 1, so one head can average x itself, and then apply both maps as one.
        mean = causal_attention(*self.queries_and_keys(x, at), x[:, :, None], at).flatten(2)
        return dense(mean, self.out.weight @ self.value.weight, self.out(self.value.bias))

    def _plain_values(self) -> bool:
        """False if a subclass or a hook has changed them: the shortcut would ignore that."""
        return type(self).project is Attention.project and all(
            type(m) is Linear
            and m.bias is not None
            and not (m._forward_hooks or m._forward_pre_hooks)
            for m in (self.value, self.out)
        )

    def state_size(self, length: int) -> int:
        return 2 * length * self.key.out_features

    def attention_weights(self, x: Tensor, at: Tensor) -> tuple[Tensor, Tensor]:
        q, k, _ = self.project(x, at)
        return dots(q, k).where(ages(at, x.shape[1]) >= 0, -torch.inf).softmax(-1), k
