"""Memories of +-1 patterns with E = -sum over patterns of F(x . q) (arXiv 1606.01164, 1702.01929).

One unit at a time takes the sign with the lower energy. F(z) = z^2 is the classical Hopfield
network, with Hebbian weights and no self-connections.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from zoology_bench.errors import require
from zoology_bench.memories.base import in_blocks, signs

CLASSICAL_LOAD = 0.138  # patterns per unit, if a few wrong bits are allowed


@dataclass(frozen=True)
class Dense:
    """F(z) = z^degree or, without a degree, exp(beta z). A step visits every unit once."""

    degree: int | None = 2
    beta: float = 1.0
    binary = True

    def __post_init__(self) -> None:
        require(
            self.degree is None or 2 <= self.degree <= 32,
            f"degree={self.degree} must be from 2 to 32.",
        )

    def recall(self, patterns: Tensor, states: Tensor, steps: int) -> Tensor:
        # Sums of whole numbers stay exact, so that a tie is a tie.
        units = (patterns if self.degree == 2 else patterns.double()).mT.contiguous()

        def settle(block: Tensor) -> Tensor:
            state = block.to(units.dtype, copy=True)
            overlaps = state @ units
            for _ in range(steps):
                before = state.clone()
                for i in range(state.shape[-1]):
                    unit, own = units[..., i, None, :], state[..., i, None]
                    overlaps.addcmul_(own, unit, value=-1)
                    own.copy_(signs(self._slope(overlaps) @ unit.mT, own))
                    overlaps.addcmul_(own, unit)
                if torch.equal(state, before):
                    break
            return state.to(block.dtype)

        return in_blocks(settle, states, 4 * patterns.shape[-2])

    def energy(self, patterns: Tensor, states: Tensor) -> Tensor:
        """For the exponential, minus the logarithm of the sum, which falls with it."""

        def height(state: Tensor) -> Tensor:
            overlaps = state.double() @ patterns.double().mT
            if self.degree is None:
                return (self.beta * overlaps).logsumexp(-1, keepdim=True)
            return (overlaps**self.degree).sum(-1, keepdim=True)

        return -in_blocks(height, states, 2 * patterns.shape[-2])[..., 0]

    def exact_capacity(self, dim: int) -> float:
        """How many random patterns are fixed points, by the theory for many units."""
        if self.degree is None:
            return 2 ** (dim / 2)
        return dim ** (self.degree - 1) / (
            2 * math.prod(range(1, 2 * self.degree - 2, 2)) * math.log(dim)
        )

    def _slope(self, overlaps: Tensor) -> Tensor:
        """F(z + 1) - F(z - 1), up to a positive factor."""
        if self.degree is None:
            return (self.beta * (overlaps - overlaps.amax(-1, keepdim=True))).exp()
        if self.degree == 2:
            return overlaps
        return (overlaps + 1) ** self.degree - (overlaps - 1) ** self.degree
