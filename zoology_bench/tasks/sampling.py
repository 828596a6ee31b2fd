"""Random draws that tasks share, vectorised over rows."""

import numpy as np
from numpy.typing import NDArray

from zoology_bench.tasks.base import Tokens


def distinct(rng: np.random.Generator, n: int, k: int, low: int, high: int) -> Tokens:
    """(n, k): each row holds k different integers from [low, high), in random order."""
    if 4 * k > high - low:
        return rng.permuted(np.tile(np.arange(low, high), (n, 1)), axis=1)[:, :k]
    # Redrawing repeats treats all integers alike, so the result stays uniform.
    drawn = rng.integers(low, high, (n, k))
    rows = np.arange(n)
    while len(rows):
        order = np.argsort(drawn[rows], axis=1, kind="stable")
        ranked = drawn[rows[:, None], order]
        row, rank = np.nonzero(ranked[:, 1:] == ranked[:, :-1])
        drawn[rows[row], order[row, rank + 1]] = rng.integers(low, high, len(row))
        rows = rows[np.unique(row)]
    return drawn


def weighted_distinct(
    rng: np.random.Generator, n: int, k: int, weights: NDArray[np.floating]
) -> Tokens:
    """(n, k): indices drawn by weight without replacement, then shuffled within the row."""
    arrival = rng.standard_exponential((n, len(weights)))
    arrival /= weights  # the first k to arrive in an exponential race are such a draw
    first = np.sort(np.argpartition(arrival, k - 1, axis=1)[:, :k], axis=1)
    return rng.permuted(first, axis=1)


def avoiding(rng: np.random.Generator, banned: Tokens, length: int, high: int) -> Tokens:
    """(n, length): uniform over [0, high) without each row's distinct `banned` tokens."""
    n, k = banned.shape
    rank = rng.integers(0, high - k, (n, length))
    # The r-th allowed token is r plus the banned ones before it; offsets keep the rows apart.
    row = np.arange(n)[:, None]
    allowed_before = np.sort(banned, axis=1) - np.arange(k) + row * high
    return rank + np.searchsorted(allowed_before.ravel(), rank + row * high, "right") - row * k
