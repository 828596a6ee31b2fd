"""A logit as the sum of what each layer wrote to the residual stream.

Once its divisor is known, a norm is linear, so it can be applied to each part on its own:

    norm(sum of parts) = sum of gain * (part - mean(part)) / sigma(whole), + bias
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from zoology_bench.inspection.findings import Row

SOURCES = OWN, CONTEXT, MEMORY, BIAS = "own token", "context", "memory", "bias"
CLASSES = AGREE, CONTEXT_DECIDES, MEMORY_ALONE, COLLISION, NEITHER = (
    "the votes agree",
    "the context decides",
    "memory alone decides",
    "memory outvotes the context",
    "neither decides alone",
)
LEAD = math.log(2)  # a favourite is twice as likely as any other token
NONE = -1
TOLERANCE = 1e-4  # of the largest logit
BLOCK = 2**20  # logits at a time


@dataclass(frozen=True)
class Part:
    """What one layer added to the residual stream."""

    name: str
    source: str
    vectors: Tensor  # (answers, width)


@dataclass(frozen=True)
class Norm:
    """The final norm, which stands between the residual stream and the head."""

    gain: Tensor
    bias: Tensor
    eps: float
    centred: bool = True  # a LayerNorm is, an RMSNorm is not

    def given(self, whole: Tensor) -> Callable[[Tensor], Tensor]:
        """The linear map that this norm is at `whole`, without the bias."""

        def centre(x: Tensor) -> Tensor:
            return x - x.mean(-1, keepdim=True) if self.centred else x

        scale = self.gain * (centre(whole).square().mean(-1, keepdim=True) + self.eps).rsqrt()
        return lambda part: centre(part) * scale

    def split(self, parts: Sequence[Part], name: str = "final norm") -> list[Part]:
        """Each part's share of the normalised stream, and then the bias."""
        whole = total(parts)
        through = self.given(whole)
        shares = [replace(part, vectors=through(part.vectors)) for part in parts]
        return [*shares, Part(name, BIAS, self.bias.expand_as(whole))]


def total(parts: Sequence[Part], source: str | None = None) -> Tensor:
    """The sum of the parts, or of those from one source."""
    chosen = (part.vectors for part in parts if source in (None, part.source))
    return sum(chosen, torch.zeros_like(parts[0].vectors))


@dataclass(frozen=True)
class Votes:
    """`parts` have been through the final norm. Votes count from their mean over the vocabulary,
    as a shift of all logits changes nothing.
    """

    parts: list[Part]
    head: Tensor  # (vocabulary, width)

    @cached_property
    def sources(self) -> Tensor:
        """(answers, sources, width)"""
        return torch.stack([total(self.parts, source) for source in SOURCES], 1)

    @cached_property
    def centred_head(self) -> Tensor:
        return self.head - self.head.mean(0)

    def blocks(self) -> Iterator[slice]:
        size = max(1, BLOCK // len(self.head))
        return (slice(start, start + size) for start in range(0, len(self.sources), size))

    def by_source(self, answers: slice | int) -> Tensor:
        """(answers, sources, vocabulary)"""
        return self.sources[answers] @ self.centred_head.T

    def leads(self, tokens: Tensor, rivals: Tensor) -> Tensor:
        """(answers, parts): each part's vote for one token, less its vote for the other."""
        direction = self.head[tokens] - self.head[rivals]
        return torch.stack([(part.vectors * direction).sum(-1) for part in self.parts], 1)

    def error(self, logits: Tensor, answers: slice) -> float:
        """How far the parts are from adding up to `logits`, as a share of the largest."""
        summed = self.sources[answers].sum(1) @ self.head.T
        return float((summed - logits).abs().max() / logits.abs().max().clamp(min=1))

    def candidates(self, answer: int, tokens: Sequence[int], names: Sequence[str]) -> list[Row]:
        votes = self.by_source(answer)
        logits = votes.sum(0)
        columns = dict(zip(SOURCES, votes, strict=True))
        columns |= {"logit": logits, "probability": logits.softmax(0)}
        return [
            {"candidate": name} | {key: float(column[token]) for key, column in columns.items()}
            for token, name in zip(tokens, names, strict=True)
        ]


def favourite(votes: Tensor) -> Tensor:
    """The candidate that leads all others by LEAD, or NONE."""
    top, place = votes.topk(2)
    return place[..., 0].where(top[..., 0] - top[..., 1] >= LEAD, NONE)


def classify(votes: Tensor) -> Tensor:
    """(..., sources, candidates) -> the place in CLASSES of the winner's story."""
    given = votes.sum(-2).argmax(-1)
    context, memory = (favourite(votes[..., SOURCES.index(s), :]) for s in (CONTEXT, MEMORY))
    fits = {
        AGREE: (context == given) & (memory == given),
        CONTEXT_DECIDES: context == given,
        MEMORY_ALONE: (memory == given) & (context == NONE),
        COLLISION: memory == given,
        NEITHER: torch.ones_like(given, dtype=torch.bool),
    }
    return torch.stack([fits[name] for name in CLASSES], -1).byte().argmax(-1)  # the first
