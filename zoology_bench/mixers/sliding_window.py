"""Sliding-window attention (arXiv 2004.05150): a token sees itself and the window - 1 before."""

from typing import Any

import torch
from torch import Tensor

from zoology_bench.errors import Count
from zoology_bench.mixers.attention import Attention
from zoology_bench.mixers.layers import dots
from zoology_bench.ops.attention import ages, window_attention
from zoology_bench.ops.indexing import take


class SlidingWindow(Attention):
    def __init__(self, d_model: int, *, window: Count = 16, **settings: Any) -> None:
        super().__init__(d_model, dropout=0, **settings)
        self.window = window

    def forward(self, x: Tensor, at: Tensor | None = None) -> Tensor:
        o, _ = window_attention(*self.project(x), self.window)
        return self.out(take(o, at).flatten(2))

    def state_size(self, length: int) -> int:
        return super().state_size(min(self.window - 1, length))

    def attention_weights(self, x: Tensor, at: Tensor) -> tuple[Tensor, Tensor]:
        (q, k, _), age = self.project(x, at), ages(at, x.shape[1])
        return dots(q, k).where((age >= 0) & (age < self.window), -torch.inf).softmax(-1), k
