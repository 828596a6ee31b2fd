"""Attention as a modern Hopfield network (arXiv 2008.02217), with each of its choices a setting.

q <- K^T sep(beta sim(q, K)), steps - 1 times;  o = V^T sep(beta sim(q, K))
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoology_bench.errors import Count, Positive, require
from zoology_bench.mixers.attention import Attention
from zoology_bench.ops.association import Association, Separation, Similarity
from zoology_bench.ops.attention import ages, causal_attention


class Hopfield(Attention):
    """At its defaults it is `Attention`.

    Unless given, beta is 1 / sqrt(dim), and sqrt(dim) for the cosine. The null slot is a learned
    key and value that every query sees.
    """

    def __init__(
        self,
        d_model: int,
        *,
        similarity: Similarity = "dot",
        separation: Separation = "softmax",
        degree: Count = 3,
        alpha: float = 1.5,
        beta: Positive | None = None,
        learn_beta: bool = False,
        steps: Count = 1,
        tied: bool = False,
        null_slot: bool = False,
        **attention: Any,
    ) -> None:
        super().__init__(d_model, **attention)
        self.rule, self.steps = Association(similarity, separation, degree, alpha), steps
        require(
            self.rule.tsallis is not None or not (beta or learn_beta),
            f"beta has no effect on separation={separation}.",
        )
        require(separation == "power" or degree == 3, "degree is for separation=power.")
        require(separation == "entmax" or alpha == 1.5, "alpha is for separation=entmax.")
        heads, dim = self.heads
        self.beta = beta or dim ** (0.5 if similarity == "cosine" else -0.5)
        self.log_gain = nn.Parameter(torch.zeros(heads)) if learn_beta else None
        self.null = nn.Parameter(torch.randn(2, heads, dim) * 0.02) if null_slot else None
        if tied:
            self.key = self.query

    def forward(self, x: Tensor, at: Tensor | None = None) -> Tensor:
        q, keys, values = self._settle(x, at)
        return self.out(self._read(q, keys, values, at).flatten(2))

    def attention_weights(self, x: Tensor, at: Tensor) -> tuple[Tensor, Tensor]:
        """Those of the last step."""
        q, keys, _ = self._settle(x, at)
        return self._weights(q, keys, at), keys

    def _settle(self, x: Tensor, at: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """The queries before the last step, and the stored keys and values."""
        q, k, v = self.project(x, at)
        keys, values = self._stored(k, 0), self._stored(v, 1)
        for _ in range(self.steps - 1):
            q = self._read(q, keys, keys, at)
        return q, keys, values

    def _stored(self, x: Tensor, part: int) -> Tensor:
        if self.null is None:
            return x
        return torch.cat([self.null[part].to(x.dtype).expand(len(x), 1, -1, -1), x], 1)

    def _read(self, q: Tensor, k: Tensor, v: Tensor, at: Tensor | None) -> Tensor:
        dropout = self.dropout if self.training else 0.0
        if (self.rule.similarity, self.rule.separation) == ("dot", "softmax") and self.null is None:
            scale = self._gain(q)[:, None] * (self.beta * math.sqrt(q.shape[-1]))
            return causal_attention(q * scale, k, v, at, dropout)
        weights = F.dropout(self._weights(q, k, at), dropout)
        return (weights.to(v.dtype) @ v.transpose(1, 2)).transpose(1, 2)

    def _weights(self, q: Tensor, k: Tensor, at: Tensor | None) -> Tensor:
        places = torch.arange(q.shape[1], device=q.device)[None] if at is None else at
        visible = ages(places + (self.null is not None), k.shape[1]) >= 0
        exact = torch.promote_types(q.dtype, torch.float32)
        beta = self.beta * self._gain(q)[:, None, None].to(exact)
        with torch.autocast(q.device.type, enabled=False):
            q, k = (part.transpose(1, 2).to(exact) for part in (q, k))
            return self.rule.weights(q, k, beta, visible)

    def _gain(self, q: Tensor) -> Tensor:
        return q.new_ones(q.shape[2]) if self.log_gain is None else self.log_gain.exp().to(q.dtype)
