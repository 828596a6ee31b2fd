"""Continuous memories: q <- X^T sep(beta sim(q, X)).

With the dot product, softmax is the modern Hopfield network (arXiv 2008.02217), and sparsemax and
entmax are the sparse ones (arXiv 2402.13725). They descend

E = |q|^2 / 2 - max over p of (p . Xq + H(p) / beta),

where H is Shannon's entropy, Tsallis's, or 0 for `max`. Constants are left out.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from zoology_bench.errors import at_least, require
from zoology_bench.memories.base import in_blocks
from zoology_bench.ops.association import Association, Separation, Similarity


def retrieve(
    patterns: Tensor,
    queries: Tensor,
    beta: float = 1.0,
    steps: int = 1,
    similarity: Similarity = "dot",
    separation: Separation = "softmax",
    *,
    degree: int = 3,
    alpha: float = 1.5,
) -> Tensor:
    """(patterns, dim) and (queries, dim) -> (queries, dim), the states after so many steps.

    Both may have the same leading dimensions, for several memories at once.
    """
    patterns, queries = torch.as_tensor(patterns), torch.as_tensor(queries)
    require(
        patterns.ndim == queries.ndim >= 2
        and patterns.numel() > 0
        and (*patterns.shape[:-2], patterns.shape[-1]) == (*queries.shape[:-2], queries.shape[-1]),
        f"patterns {(*patterns.shape,)} and queries {(*queries.shape,)} must be (patterns, dim) "
        "and (queries, dim).",
    )
    at_least(0, steps=steps)
    given = torch.promote_types(patterns.dtype, queries.dtype)
    exact = torch.promote_types(given, torch.float32)
    memory = Continuous(Association(similarity, separation, degree, alpha), beta)
    states = memory.recall(patterns.to(exact), queries.to(exact), steps)
    return states.to(given) if given.is_floating_point else states


@dataclass(frozen=True)
class Continuous:
    rule: Association
    beta: float = 1.0
    binary = False

    def __post_init__(self) -> None:
        require(0 < self.beta < math.inf, f"beta={self.beta} must be above 0 and finite.")

    def recall(self, patterns: Tensor, states: Tensor, steps: int) -> Tensor:
        def settle(state: Tensor) -> Tensor:
            for _ in range(steps):
                before, state = state, self.rule.weights(state, patterns, self.beta) @ patterns
                if not state.requires_grad and torch.equal(state, before):
                    break
            return state

        return in_blocks(settle, states, patterns.shape[-2])

    def energy(self, patterns: Tensor, states: Tensor) -> Tensor | None:
        """The Euclidean similarity has one too. It holds the |q|^2 / 2 already."""
        rule, alpha = self.rule, self.rule.tsallis
        if rule.similarity in ("cosine", "manhattan") or rule.separation in ("identity", "power"):
            return None

        def attraction(state: Tensor) -> Tensor:
            p = rule.separate(self.beta * (scores := rule.scores(state, patterns)))
            gain = p * scores
            if alpha is not None:
                entropy = (
                    torch.special.entr(p) if alpha == 1 else (p - p**alpha) / (alpha**2 - alpha)
                )
                gain += entropy / self.beta
            return gain.sum(-1, keepdim=True)

        spring = states.square().sum(-1) / 2 if rule.similarity == "dot" else 0
        return spring - in_blocks(attraction, states, patterns.shape[-2])[..., 0]
