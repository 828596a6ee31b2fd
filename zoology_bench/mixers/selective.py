"""Attention at some positions only (arXiv 2312.04927): y_t = f_t * attention(x)_t.

Selection thins the queries. Every key stays in the cache.
"""

import math
from typing import Any

import torch
from torch import Tensor

from zoology_bench.errors import Count, NonNegative, Probability
from zoology_bench.mixers.attention import Attention
from zoology_bench.mixers.layers import linear
from zoology_bench.ops.indexing import take


class RandomSelective(Attention):
    """f is a coin toss, in training and in evaluation."""

    attention_weights = Attention.attention_weights

    def __init__(self, d_model: int, *, rate: Probability = 0.5, **settings: Any) -> None:
        super().__init__(d_model, **settings)
        self.rate = rate

    def forward(self, x: Tensor, at: Tensor | None = None) -> Tensor:
        chosen = torch.rand(*x.shape[:2], 1, device=x.device) < self.rate
        return take(chosen, at) * super().forward(x, at)


class ProgrammaticSelective(Attention):
    """f is 1 where the token has occurred before."""

    attention_weights = Attention.attention_weights

    def forward(self, x: Tensor, at: Tensor | None = None, *, tokens: Tensor) -> Tensor:  # type: ignore[override]
        repeated = (tokens[:, :, None] == tokens[:, None, :]).tril(-1).any(-1, keepdim=True)
        return take(repeated, at) * super().forward(x, at)

    def state_size(self, length: int) -> int:
        return super().state_size(length) + length  # the token ids


class LearnedSelective(Attention):
    """f = sigmoid(w . x), kept sparse by a penalty. Evaluation zeroes all but the top `keep`.

    The top is that of the tokens so far: a top over the whole sequence would see the future.
    """

    attention_weights = Attention.attention_weights

    def __init__(
        self,
        d_model: int,
        max_len: int,
        *,
        keep: Count | None = None,
        penalty: NonNegative = 1e-3,
        **settings: Any,
    ) -> None:
        super().__init__(d_model, **settings)
        self.keep, self.penalty = keep or math.ceil(math.sqrt(max_len)), penalty
        self.selector = linear(d_model, 1)

    def forward(self, x: Tensor, at: Tensor | None = None) -> Tensor:
        logit = self.selector(x)
        gate = logit.sigmoid()
        self.excess = (gate.mean() - self.keep / x.shape[1]).relu()
        if not self.training:
            ahead = (logit.mT >= logit).tril(-1).sum(-1, keepdim=True)
            gate = gate * (ahead < self.keep)
        return take(gate, at) * super().forward(x, at)

    def auxiliary_loss(self) -> Tensor:
        return self.penalty * self.excess

    def state_size(self, length: int) -> int:
        return super().state_size(length) + min(self.keep, length)  # the top gates so far
