"""Kanerva's sparse distributed memory, and the softmax that approximates it (arXiv 2111.05498).

A pattern is added to the counters of every address within a Hamming radius. A read sums the
counters within that radius of the query, and takes their signs.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import stats
from torch import Tensor

from zoology_bench.errors import require
from zoology_bench.memories.base import BLOCK, in_blocks, signs
from zoology_bench.memories.continuous import retrieve


@dataclass(frozen=True)
class Kanerva:
    """The radius is the smallest that takes in the share `active` of the addresses."""

    addresses: int = 10_000
    active: float = 0.01
    seed: int = 0
    binary = True

    def __post_init__(self) -> None:
        require(0 < self.active < 0.5, f"active={self.active} must be above 0 and below 0.5.")

    def radius(self, dim: int) -> int:
        return int(stats.binom.ppf(self.active, dim, 0.5))

    def recall(self, patterns: Tensor, states: Tensor, steps: int) -> Tensor:
        dim, shape = patterns.shape[-1], (*patterns.shape[:-2], patterns.shape[-1], self.addresses)
        draws = np.random.default_rng([1, self.seed]).integers(0, 2, shape, np.int8)
        addresses, least = torch.from_numpy(2 * draws - 1).to(patterns), dim - 2 * self.radius(dim)

        def near(x: Tensor) -> Tensor:
            return (x @ addresses).ge_(least)

        counters = torch.zeros_like(addresses).mT
        for block in patterns.split(max(1, BLOCK * dim // addresses.numel()), -2):
            counters += near(block).mT @ block

        def settle(state: Tensor) -> Tensor:
            for _ in range(steps):
                sums = near(state) @ counters
                state = signs(sums, state) * sums.any(
                    -1, keepdim=True
                )  # an empty read is no answer
            return state

        return in_blocks(settle, states, self.addresses)

    def energy(self, patterns: Tensor, states: Tensor) -> None:
        return None

    def shared(self, dim: int, distance: int) -> float:
        """The share of all addresses that lie within the radius of two points so far apart."""
        towards = np.arange(distance + 1)  # of the bits in which the two differ
        room = self.radius(dim) - np.maximum(towards, distance - towards)
        return float(
            stats.binom.pmf(towards, distance, 0.5) @ stats.binom.cdf(room, dim - distance, 0.5)
        )

    def fitted_beta(self, dim: int) -> float:
        """The slope of log `shared` against the cosine, within the radius."""
        distances = np.arange(self.radius(dim))
        require(len(distances) > 1, f"dim={dim} leaves too small a radius to fit beta.")
        weights = [self.shared(dim, distance) for distance in distances.tolist()]
        return float(stats.linregress(1 - 2 * distances / dim, np.log(weights)).slope)


class KanervaSoftmax(Kanerva):
    """No addresses: attention on unit vectors at the fitted beta, and then the signs."""

    def recall(self, patterns: Tensor, states: Tensor, steps: int) -> Tensor:
        beta = self.fitted_beta(patterns.shape[-1])
        for _ in range(steps):
            states = signs(retrieve(patterns, states, beta, similarity="cosine"), states)
        return states
