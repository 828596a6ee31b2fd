"""Known results that are not a curve of retrieval. Each study returns the rows of its table."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from statistics import fmean
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from zoology_bench.memories.base import Memory
from zoology_bench.memories.binary import Dense
from zoology_bench.memories.continuous import Continuous, retrieve
from zoology_bench.memories.patterns import noisy, random_patterns
from zoology_bench.memory_studies.trial import Trial
from zoology_bench.ops.association import Association, Separation, Similarity

Row = dict[str, Any]
DIMS = {2: (64, 128, 256, 512), 3: (32, 48, 64, 96), 4: (24, 32, 48, 64), None: (10, 14, 18, 22)}


def growth(base: Trial) -> Iterator[Row]:
    """The number of patterns at which half of them are exact fixed points."""
    exact = replace(base, noise=0, steps=1, threshold=1)
    for degree, dims in DIMS.items():
        trial = (
            replace(exact, memory="dense", degree=degree)
            if degree
            else replace(exact, memory="exponential")
        )
        for dim in dims:
            theory = Dense(degree).exact_capacity(dim)
            line = {"line": f"degree {degree}" if degree else "exponential", "dim": dim}
            yield line | {"patterns": _half_way(replace(trial, dim=dim)), "theory": theory}


def _half_way(trial: Trial) -> int:
    def holds(count: int) -> bool:
        return fmean(replace(trial, count=count).run()["retrieved"]) >= 0.5

    low, high = 1, 2
    while holds(high):
        low, high = high, 2 * high
    while high - low > max(1, low // 32):
        middle = (low + high) // 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low


def outer(base: Trial, inputs: int = 1000, labels: int = 5) -> Iterator[Row]:
    """The error of W = sum_x w(x) u_y e_x^T for Zipf's law with exponent 2 (arXiv 2310.02984)."""
    rng, rank = np.random.default_rng(base.seed), np.arange(1, inputs + 1)
    p, label = rank**-2.0 / (rank**-2.0).sum(), rank % labels
    for dim in 2 ** np.arange(4, 11):
        schemes = {
            "the commonest dim / 8": (1.0 * (rank <= dim / 8), 3.5 / dim),
            "weighted by frequency": (p, 0.35 * dim**-0.25),
        }
        errors: dict[str, list[float]] = {name: [] for name in schemes}
        for _ in range(base.trials):
            e, u = rng.standard_normal((inputs, dim)) / dim**0.5, rng.standard_normal((labels, dim))
            u /= np.linalg.norm(u, axis=1, keepdims=True)
            for name, (w, _) in schemes.items():
                scores = (u @ u[label].T * w) @ e @ e.T
                errors[name].append(p @ (scores.argmax(0) != label))
        for name, (_, theory) in schemes.items():
            yield {"line": name, "dim": int(dim), "error": errors[name], "theory": theory}


def worked(_: Trial) -> Iterator[Row]:
    """Three patterns of 12 bits, and a query that is nearest to the first."""
    patterns, query = torch.ones(3, 12, dtype=torch.float64), torch.ones(1, 12, dtype=torch.float64)
    patterns[1, :2], patterns[2, :6], query[0, [2, 6, 7]] = -1, -1, -1
    for beta, step in [(12**-0.5, 1), (12**-0.5, 4), (1.0, 1), (1.0, 3), (0.1, 1)]:
        (weights,) = Association().weights(
            retrieve(patterns, query, beta, step - 1), patterns, beta
        )
        (overlaps,) = retrieve(patterns, query, beta, step) @ patterns.T / 12
        row = {f"weight {i}": weight for i, weight in enumerate(weights.tolist(), 1)}
        row |= {f"overlap {i}": overlap for i, overlap in enumerate(overlaps[:2].tolist(), 1)}
        yield {"beta": beta, "step": step} | row


def identities(base: Trial) -> Iterator[Row]:
    """Claims that should hold up to rounding, each with the most by which it fails."""
    rng = np.random.default_rng(base.seed)
    patterns = random_patterns(rng, (base.trials, 24, 64), 0, 1).double()
    queries = noisy(rng, patterns, 0.1)
    memories: dict[str, Memory] = {
        "classical": Dense(2),
        "dense": Dense(3),
        "exponential": Dense(None, 0.1),
    }
    similarities: tuple[Similarity, ...] = ("dot", "euclidean")
    separations: tuple[Separation, ...] = ("softmax", "entmax", "sparsemax", "max")
    for rule in product(similarities, separations):
        memories[" ".join(rule)] = Continuous(Association(*rule), 0.03)
    for name, memory in memories.items():
        states = [noisy(rng, patterns, 0.35)]
        for _ in range(8):
            states.append(memory.recall(patterns, states[-1], 1))
        energies: list[Any] = [memory.energy(patterns, state) for state in states]
        rise = torch.stack(energies).diff(dim=0).max().clamp(min=0)
        yield {"claim": f"the energy never rises: {name}", "largest error": rise.item()}
    attention = F.scaled_dot_product_attention(queries, patterns, patterns)
    error = (retrieve(patterns, queries, 1 / math.sqrt(64)) - attention).abs().max().item()
    yield {"claim": "the modern update is attention", "largest error": error}
    for separation in separations[:3]:
        error = (
            (retrieve(patterns, queries, 0.2, 1, "dot", separation) - patterns).abs().max().item()
        )
        claim = f"one step retrieves exactly: {separation}"
        if separation == "softmax":
            claim += " (expected to fail)"
        yield {"claim": claim, "largest error": error}


STUDIES: dict[str, Callable[[Trial], Iterator[Row]]] = {
    study.__name__: study for study in (growth, outer, worked, identities)
}
