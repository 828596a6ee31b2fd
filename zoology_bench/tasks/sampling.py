"""Random draws and bookkeeping that tasks share, vectorised over rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zoology_bench.tasks.examples import IGNORE, Tokens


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


def one_of(rng: np.random.Generator, allowed: NDArray[np.bool_]) -> Tokens:
    """(n, 1): a uniform choice among each row's allowed columns."""
    counts = allowed.sum(1)
    picks = np.flatnonzero(allowed)[counts.cumsum() - counts + rng.integers(0, counts)]
    return (picks % allowed.shape[1])[:, None]


def pick(array: NDArray[np.integer], columns: Tokens) -> Tokens:
    return np.take_along_axis(array, columns, 1)


def place(values: Tokens | int, columns: Tokens, length: int, dtype: type = np.int64) -> Tokens:
    """(n, length): `values` at `columns`, and IGNORE elsewhere."""
    spread: Tokens = np.full((len(columns), length), IGNORE, dtype)
    np.put_along_axis(spread, columns, values, 1)
    return spread


def interleave(*parts: Tokens) -> Tokens:
    """a, b, ... of shape (n, k) -> a0 b0 ... a1 b1 ..."""
    return np.stack(parts, -1).reshape(len(parts[0]), len(parts) * parts[0].shape[1])


class Occurrences(NamedTuple):
    """For each entry: the column where its value first stands, and how often it stood before."""

    first: Tokens
    before: Tokens


def occurrences(codes: Tokens) -> Occurrences:
    """`codes` (n, k) are not negative."""
    n, k = codes.shape
    bits = k.bit_length()
    narrow = np.int32 if max(codes.size, int(codes.max(initial=0)) << bits) < 2**30 else np.int64
    column = np.arange(k, dtype=narrow)
    ranked = np.sort(codes.astype(narrow) << bits | column)  # stable, and faster than argsort
    order, ranked = ranked & (1 << bits) - 1, ranked >> bits
    starts = np.zeros_like(order)
    starts[:, 1:] = column[1:] * (ranked[:, 1:] != ranked[:, :-1])
    np.maximum.accumulate(starts, 1, out=starts)
    rows = k * np.arange(n, dtype=narrow)[:, None]
    first, before = np.empty((2, n * k), narrow)
    first[order + rows], before[order + rows] = order.take(starts + rows), column - starts
    return Occurrences(first.reshape(n, k), before.reshape(n, k))


def commonest(tokens: Tokens, counted: NDArray[np.bool_] | bool = True) -> Tokens:
    """At each position, the counted token that has come up most often so far."""
    size = int(tokens.max()) + 1
    seen = (occurrences(tokens).before.astype(np.int64) + 1) * counted
    return np.maximum.accumulate(seen * size + tokens, 1) % size


def zipf(count: int, exponent: float) -> NDArray[np.floating]:
    weights = np.arange(1, count + 1) ** -float(exponent)
    return weights / weights.sum()
