"""The Energy Transformer (arXiv 2302.07253): tokens descend one energy, with shared weights.

g = LayerNorm(x);  x <- x - rate dE/dg
E = -1/beta sum over heads and t of logsumexp_s(beta Wq g_t . Wk g_s) - |relu(M g)|^2 / 2
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoology_bench.errors import Count, Positive
from zoology_bench.mixers.layers import linear, split_heads
from zoology_bench.ops.attention import ages, causal_attention
from zoology_bench.ops.indexing import take


class EnergyTransformer(nn.Module):
    """A mask on E would not make it causal, as a key is pulled by later queries. So with `causal`,
    each token follows only its own query's term, and E need not fall.
    """

    def __init__(
        self,
        d_model: int,
        *,
        n_heads: Count = 1,
        expand: Positive = 4.0,
        steps: Count = 2,
        rate: Positive = 1.0,
        causal: bool = True,
        init_std: Positive | None = None,
    ) -> None:
        super().__init__()
        self.heads = split_heads(d_model, n_heads)
        self.steps, self.rate, self.causal = steps, rate, causal
        self.beta = self.heads[1] ** -0.5
        self.query, self.key = (linear(d_model, d_model, init_std) for _ in range(2))
        self.memories = linear(d_model, max(1, round(expand * d_model)), init_std, gain=0.5)
        self.gain, self.bias = nn.Parameter(torch.ones(())), nn.Parameter(torch.zeros(d_model))

    def norm(self, x: Tensor) -> Tensor:
        return self.gain * F.layer_norm(x, x.shape[-1:]) + self.bias

    def energy(self, g: Tensor) -> Tensor:
        """(batch,), of the form in which every token sees every other."""
        attraction = self._scores(*self._project(g)).logsumexp(-1).sum((1, 2)) / self.beta
        return -attraction - self.memories(g).relu().square().sum((1, 2)) / 2

    def force(self, g: Tensor) -> Tensor:
        """-dE/dg"""
        q, k = self._project(g)
        stored = self._recalled(g)
        if self.causal:
            return stored + causal_attention(q, k, k).flatten(2) @ self.query.weight
        p = self._scores(q, k).softmax(-1)
        as_query = torch.einsum("bhts,bshd->bthd", p, k).flatten(2) @ self.query.weight
        as_key = torch.einsum("bhts,bthd->bshd", p, q).flatten(2) @ self.key.weight
        return stored + as_query + as_key

    def forward(self, x: Tensor) -> Tensor:
        return self._descend(x)[0]

    def state_size(self, length: int) -> int:
        return self.steps * length * self.key.out_features

    def from_memory(self, x: Tensor) -> Tensor:
        pulls = [self._recalled(g) for g in self._descend(x)[1]]
        return self.rate * torch.stack(pulls).sum(0)

    def attention_weights(self, x: Tensor, at: Tensor) -> tuple[Tensor, Tensor] | None:
        """The heads of the first step, then those of the second, and so on."""
        if not self.causal:
            return None
        steps = map(self._project, self._descend(x)[1])
        q, k = (torch.cat(y, 2) for y in zip(*steps, strict=True))
        scores = self._scores(take(q, at), k)
        return scores.where(ages(at, x.shape[1]) >= 0, -torch.inf).softmax(-1), k

    def _descend(self, x: Tensor) -> tuple[Tensor, list[Tensor]]:
        """How far x moves, and g before each step."""
        moved, path = torch.zeros_like(x), []
        for _ in range(self.steps):
            path.append(g := self.norm(x + moved))
            moved = moved + self.rate * self.force(g)
        return moved, path

    def _recalled(self, g: Tensor) -> Tensor:
        return self.memories(g).relu() @ self.memories.weight

    def _project(self, g: Tensor) -> tuple[Tensor, Tensor]:
        return self.query(g).unflatten(-1, self.heads), self.key(g).unflatten(-1, self.heads)

    def _scores(self, q: Tensor, k: Tensor) -> Tensor:
        return self.beta * torch.einsum("bthd,bshd->bhts", q, k)
