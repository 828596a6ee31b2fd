"""One read of an associative memory: similarity, separation, projection (arXiv 2202.04557).

queries are (..., queries, dim), keys are (..., keys, dim) and weights are (..., queries, keys).
"""

from dataclasses import dataclass
from typing import Literal, get_args

import entmax
import torch
import torch.nn.functional as F
from torch import Tensor

from zoology_bench.errors import at_least, require, unknown

Similarity = Literal["dot", "cosine", "euclidean", "manhattan"]
Separation = Literal["identity", "power", "softmax", "sparsemax", "entmax", "max"]
SORTED = 64  # a sparse separation sorts this many scores, and more only where it has to


@dataclass(frozen=True)
class Association:
    """`degree` belongs to the power, and `alpha` to entmax."""

    similarity: Similarity = "dot"
    separation: Separation = "softmax"
    degree: int = 3
    alpha: float = 1.5

    def __post_init__(self) -> None:
        for name, choices in (("similarity", Similarity), ("separation", Separation)):
            if getattr(self, name) not in get_args(choices):
                raise unknown(name, str(getattr(self, name)), get_args(choices))
        at_least(1, degree=self.degree)
        require(1 < self.alpha <= 4, f"alpha={self.alpha} must be above 1 and at most 4.")

    @property
    def tsallis(self) -> float | None:
        """The index of the entropy whose regularised maximum is this separation, if any."""
        return {"softmax": 1.0, "sparsemax": 2.0, "entmax": self.alpha}.get(self.separation)

    def scores(self, queries: Tensor, keys: Tensor) -> Tensor:
        """A distance counts negatively: -|q - k|_1, or -|q - k|^2 / 2."""
        if self.similarity == "manhattan":
            return -torch.cdist(queries, keys, p=1)
        if self.similarity == "cosine":
            queries, keys = F.normalize(queries, dim=-1), F.normalize(keys, dim=-1)
        if self.similarity == "euclidean":  # the expansion below loses digits far from the origin
            queries, keys = queries - keys[..., :1, :], keys - keys[..., :1, :]
        dots = queries @ keys.mT
        if self.similarity != "euclidean":
            return dots
        return (
            dots - (queries.square().sum(-1)[..., None] + keys.square().sum(-1)[..., None, :]) / 2
        )

    def weights(
        self, queries: Tensor, keys: Tensor, beta: Tensor | float, visible: Tensor | None = None
    ) -> Tensor:
        scores = self.scores(queries, keys)
        if self.separation not in ("identity", "power"):
            scores = beta * scores
            return self.separate(scores if visible is None else scores.where(visible, -torch.inf))
        # These weigh by size, so the nearest key needs the largest score, and beta cancels.
        if self.similarity in ("euclidean", "manhattan"):
            scores = 1 / (1e-6 - scores.clamp(max=0))
        scores = F.normalize(scores if visible is None else scores * visible, torch.inf, -1)
        return F.normalize(scores ** (self.degree if self.separation == "power" else 1), 1, -1)

    def separate(self, scores: Tensor) -> Tensor:
        if self.tsallis is None:
            best = torch.zeros_like(scores).scatter(-1, scores.argmax(-1, keepdim=True), 1)
            if not scores.requires_grad:
                return best
            soft = scores.softmax(-1)  # lends its gradient, as a maximum has none
            return best + (soft - soft.detach())
        if self.tsallis == 1:
            return scores.softmax(-1)
        # What lies 1 / (alpha - 1) below the top gets no weight anyway, and -inf would give NaN.
        scores = (scores - scores.detach().amax(-1, keepdim=True)).clamp(min=2 / (1 - self.tsallis))
        if exact := {2.0: entmax.sparsemax, 1.5: entmax.entmax15}.get(self.tsallis):
            first = None if torch.compiler.is_compiling() else SORTED  # a graph cannot ask for more
            return exact(scores.reshape(-1, scores.shape[-1]), k=first).view_as(scores)
        return entmax.entmax_bisect(scores, self.tsallis)
