"""One measurement: store patterns, query with noisy copies, and class the states that come back."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import psutil
import torch
import torch.nn.functional as F
from annotated_types import Ge, Gt, Le
from scipy import stats
from torch import Tensor

from zoology_bench.errors import Count, Positive, require
from zoology_bench.memories.base import Memory, in_blocks
from zoology_bench.memories.binary import Dense
from zoology_bench.memories.continuous import Continuous
from zoology_bench.memories.kanerva import Kanerva, KanervaSoftmax
from zoology_bench.memories.patterns import (
    bits,
    noisy,
    random_patterns,
    read_patterns,
    signs_differ,
)
from zoology_bench.ops.association import Association, Separation, Similarity

Share = Annotated[float, Ge(0), Le(1)]
END_STATES = ("pattern", "blend", "average", "other")
WIDEST_BLEND, ROUNDING = 64, 1e-5


@dataclass(frozen=True)
class Trial:
    """The settings are explained in configs/capacity.yaml."""

    memory: Literal[
        "classical", "dense", "exponential", "modern", "sparse", "kanerva", "kanerva_softmax"
    ]
    patterns: str
    tensor: str | None
    dim: Annotated[int, Ge(2)]
    load: Positive
    count: Count | None
    correlation: Share
    clusters: Count
    noise: Share
    steps: Count
    beta: Positive
    similarity: Similarity
    separation: Separation | None
    degree: Count
    alpha: float
    addresses: Count
    active: float
    trials: Count
    queries: Count
    threshold: Annotated[float, Gt(0), Le(1)]
    seed: Annotated[int, Ge(0)]

    def __post_init__(self) -> None:
        self.build()
        if self.file is not None:
            rows = len(self.file)
            require(self.stored <= rows, f"{self.patterns} has {rows:,} rows, not {self.stored:,}.")
            require(not self.correlation, "correlation is for random patterns only.")
            require(
                not self.build().binary or signs_differ(self.file),
                f"memory={self.memory} stores signs, and different rows of {self.patterns} have "
                "the same ones. Centre the data, or use memory=modern,sparse.",
            )
        held = self.stored + self.queries + self.addresses * (self.memory == "kanerva")
        needed = 16 * self.trials * held * self.width
        require(
            needed < psutil.virtual_memory().total,
            f"Not enough memory for {self.trials} trials of {self.stored:,} patterns: "
            f"at least {needed / 2**30:,.1f} GB.",
        )

    @property
    def file(self) -> Tensor | None:
        return None if self.patterns == "random" else read_patterns(self.patterns, self.tensor)

    @property
    def width(self) -> int:
        return self.dim if self.file is None else self.file.shape[1]

    @property
    def stored(self) -> int:
        return self.count or max(1, round(self.load * self.width))

    @property
    def rule(self) -> Separation | None:
        """The separation in use, if the memory has one."""
        usual: dict[str, Separation] = {"modern": "softmax", "sparse": "sparsemax"}
        return self.separation or usual[self.memory] if self.memory in usual else None

    def ignored(self) -> set[str]:
        read = {
            "similarity": self.rule,
            "separation": self.rule,
            "alpha": self.rule == "entmax",
            "beta": self.memory == "exponential" or self.rule in ("softmax", "sparsemax", "entmax"),
            "degree": self.memory == "dense" or self.rule == "power",
            "addresses": self.memory == "kanerva",
            "active": self.memory.startswith("kanerva"),
            "dim": self.patterns == "random",
            "clusters": self.correlation,
            "tensor": self.patterns.lower().endswith(".safetensors"),
        }
        return {name for name, is_read in read.items() if not is_read}

    def build(self) -> Memory:
        if separation := self.rule:
            return Continuous(
                Association(self.similarity, separation, self.degree, self.alpha), self.beta
            )
        if self.memory.startswith("kanerva"):
            kind = Kanerva if self.memory == "kanerva" else KanervaSoftmax
            return kind(self.addresses, self.active, self.seed)
        return Dense({"classical": 2, "dense": self.degree}.get(self.memory), self.beta)

    def run(self) -> dict[str, list[float]]:
        """For each trial, the share of queries that are retrieved, and that end in each way."""
        rng, memory = np.random.default_rng(self.seed), self.build()
        if self.file is None:
            shape = self.trials, self.stored, self.dim
            patterns = random_patterns(rng, shape, self.correlation, self.clusters)
        else:
            rows = [
                rng.choice(len(self.file), self.stored, replace=False) for _ in range(self.trials)
            ]
            patterns = self.file[torch.from_numpy(np.stack(rows))]
        if memory.binary:
            patterns = bits(patterns)
        # Each pattern is asked once at most without noise, and equally often with it.
        asked = self.queries if self.noise else min(self.queries, self.stored)
        targets = patterns[:, torch.arange(asked) % self.stored]
        states = memory.recall(patterns, noisy(rng, targets, self.noise), self.steps)
        kind, nearest = end_states(patterns, states, self.threshold, memory.binary)
        overlap = F.cosine_similarity(states, targets, dim=-1)
        shares = {"retrieved": (kind == 0) & (overlap >= nearest - ROUNDING), "overlap": overlap}
        shares |= {name: kind == index for index, name in enumerate(END_STATES)}
        return {name: values.float().mean(1).tolist() for name, values in shares.items()}

    def nearest_pattern(self) -> float | None:
        """For uncorrelated patterns: what picking the nearest retrieves, with ties drawn by lot."""
        if self.file is not None or self.correlation:
            return None
        flips, count = round(self.noise * self.dim), self.stored
        farther, tied = stats.binom.sf(flips, self.dim, 0.5), stats.binom.pmf(flips, self.dim, 0.5)
        if tied * count < 1e-6:
            return float(farther ** (count - 1))
        return float(((farther + tied) ** count - farther**count) / (count * tied))


def end_states(
    patterns: Tensor, states: Tensor, threshold: float, binary: bool = False
) -> tuple[Tensor, Tensor]:
    """Each state's index in END_STATES, and its cosine to the nearest pattern.

    A state is compared with the mean of its k nearest patterns, and of all. The closest decides:
    k = 1 is one pattern. If none has a cosine of `threshold`, it is `other`.
    A binary state is compared with the signs of those means.
    """
    count, dim = patterns.shape[-2:]
    shaped = torch.sign if binary else torch.positive
    units, average = F.normalize(patterns, dim=-1), shaped(patterns.sum(-2, keepdim=True))
    alike = math.sqrt(math.log(max(count, 3)) / (2 * dim))  # more than chance picks would have
    trial = torch.arange(len(patterns))[:, None, None]

    def compare(state: Tensor) -> Tensor:
        nearest = (state @ units.mT).topk(min(WIDEST_BLEND, max(1, count - 1))).indices
        means = F.cosine_similarity(
            shaped(patterns[trial, nearest].cumsum(-2)), state[..., None, :], dim=-1
        )
        # Among many patterns, any state is near the mean of its nearest. A cluster's are alike.
        k = torch.arange(1, nearest.shape[-1] + 1)
        pairs = units[trial, nearest].cumsum(-2).square().sum(-1) - k
        blends = means.where(pairs > alike * k * (k - 1), -1)
        whole = F.cosine_similarity(average, state, dim=-1)
        # In a tie, one pattern comes first and a blend last.
        return torch.stack([means[..., 0], blends.amax(-1) - 2 * ROUNDING, whole - ROUNDING], -1)

    cosines = in_blocks(compare, states, count + 4 * WIDEST_BLEND * dim)
    best, kind = cosines.max(-1)
    return kind.where(best >= threshold - ROUNDING, len(END_STATES) - 1), cosines[..., 0]
