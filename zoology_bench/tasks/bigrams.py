"""Recall hits (arXiv 2312.04927): targets that repeat a bigram which training rarely shows."""

import numpy as np
from numpy.typing import NDArray

from zoology_bench.tasks.examples import IGNORE, Examples, Tokens

HITS, PARTS = "by_bigram", ("rest", "hits")  # a slice, and its values
SEEN = "bigram_count"  # a slice of all repeated bigrams, by how often training has them
PAPER_CUTOFF, PAPER_TOKENS = 1250, 10**10
CHUNK = 2**21  # tokens counted at a time


def cutoff(training_tokens: int) -> int:
    """The paper's, in proportion to the corpus, and at least 1."""
    return max(1, round(PAPER_CUTOFF * training_tokens / PAPER_TOKENS))


def marked(rows: Examples, training: Tokens, rare: int) -> Examples:
    codes = _codes(rows.inputs, rows.targets)
    again = _repeats(codes)
    wanted, places = np.unique(codes[again], return_inverse=True)
    counts = count(training, wanted)[places]
    hits, seen = np.zeros(codes.shape, np.int8), np.full(codes.shape, IGNORE, np.int64)
    hits[again] = counts <= rare
    seen[again] = np.where(counts, 2 ** np.ceil(np.log2(counts.clip(min=1))), 0)
    return Examples(rows.inputs, rows.targets, {HITS: hits, SEEN: seen}, {HITS: PARTS})


def count(tokens: Tokens, wanted: NDArray[np.int64]) -> NDArray[np.int64]:
    """Only the wanted bigrams are counted, so memory does not grow with the corpus."""
    counts = np.zeros(len(wanted), np.int64)
    for start in range(0, len(tokens), CHUNK):
        chunk = tokens[start : start + CHUNK + 1]
        codes = _codes(chunk[:-1], chunk[1:])
        codes.sort()
        counts += codes.searchsorted(wanted, "right") - codes.searchsorted(wanted, "left")
    return counts


def _codes(first: Tokens, second: Tokens) -> NDArray[np.int64]:
    return np.asarray(first, np.int64) << 32 | second


def _repeats(codes: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Whether the same code stands earlier in the row."""
    order = codes.argsort(axis=1, kind="stable")
    ranked, again = np.take_along_axis(codes, order, 1), np.zeros(codes.shape, bool)
    np.put_along_axis(again, order[:, 1:], ranked[:, 1:] == ranked[:, :-1], 1)
    return again
