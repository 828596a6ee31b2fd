"""Pooling of all tokens so far. Hopfield pooling (arXiv 2008.02217) has one learned query:

o_t = sum over s <= t of softmax_s(q . k_s / sqrt(dim)) v_s
"""

from typing import Literal

import torch
from torch import Tensor, nn

from zoology_bench.errors import Positive
from zoology_bench.mixers.layers import dots, linear, output_linear
from zoology_bench.ops.attention import ages

LIMIT = 300  # on a logit, so that float64 holds its exponential


class Pooling(nn.Module):
    def __init__(
        self,
        d_model: int,
        *,
        n_layers: int = 1,
        kind: Literal["hopfield", "mean", "max"] = "hopfield",
        init_std: Positive | None = None,
    ) -> None:
        super().__init__()
        self.kind = kind
        self.value = linear(d_model, d_model, init_std, bias=True)
        self.out = output_linear(d_model, d_model, n_layers, init_std, bias=True)
        if kind == "hopfield":
            self.key = linear(d_model, d_model, init_std)
            self.query = nn.Parameter(torch.randn(d_model, 1) * 0.02)

    def forward(self, x: Tensor) -> Tensor:
        v = self.value(x)
        if self.kind == "max":
            return self.out(v.cummax(1).values)
        weights = torch.ones_like(x[..., :1], dtype=torch.float64)
        if self.kind == "hopfield":
            logits = x @ (self.key.weight.T @ self.query) * x.shape[-1] ** -0.5
            weights = logits.double().clamp(-LIMIT, LIMIT).exp()
        return self.out(((weights * v).cumsum(1) / weights.cumsum(1)).to(v.dtype))

    def state_size(self, length: int) -> int:
        return self.value.out_features + (self.kind != "max")

    def attention_weights(self, x: Tensor, at: Tensor) -> tuple[Tensor, Tensor | None] | None:
        if self.kind == "max":
            return None
        k = self.key(x)[:, :, None] if self.kind == "hopfield" else None
        logits = x.new_zeros(()) if k is None else dots(self.query.T.expand(len(x), 1, 1, -1), k)
        visible = ages(at, x.shape[1]) >= 0
        return logits.clamp(-LIMIT, LIMIT).where(visible, -torch.inf).softmax(-1), k
