"""Held-out text that stands in training word for word, but was cut into other documents."""

import zlib
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

VERBATIM = 0.8  # the share of a text's runs of words that the other must have
SHORTEST = 16  # runs: a held-out document with fewer may stand in a long one by chance
MIX = np.uint64(0x9E3779B97F4A7C15)
Hashes = NDArray[np.uint64]


class Overlap(NamedTuple):
    """How a training document stands to the held-out ones."""

    is_held_out: bool  # much of it is held-out text
    holds: set[int]  # the documents that stand in it


class Excerpts:
    """Every run of `span` words in the held-out documents. Add them all, and then compare."""

    def __init__(self, span: int) -> None:
        self.span = span
        self.documents: list[Hashes] = []

    def add(self, words: list[bytes]) -> None:
        self.documents.append(self._runs(_hashes(words)))

    def compare(self, words: list[bytes]) -> Overlap:
        hashes = _hashes(words)
        found = self._overlap(hashes, VERBATIM)
        # With few distinct words, any text has another's runs: backwards as much as forwards.
        if any(found) and any(self._overlap(hashes[::-1], VERBATIM / 2)):
            return Overlap(False, set())
        return found

    @cached_property
    def _index(self) -> tuple[Hashes, NDArray[np.int64], NDArray[np.int64]]:
        """The distinct runs in order; the first document to have each; and each one's size."""
        sizes = np.array([*map(len, self.documents)])
        runs, first = np.unique(np.concatenate(self.documents), return_index=True)
        return runs, np.searchsorted(sizes.cumsum(), first, side="right"), sizes

    def _overlap(self, hashes: Hashes, least: float) -> Overlap:
        (known, owners, sizes), runs = self._index, self._runs(hashes)
        if not (len(known) and len(runs)):
            return Overlap(False, set())
        places = np.searchsorted(known, runs).clip(max=len(known) - 1)
        documents, shared = np.unique(owners[places[known[places] == runs]], return_counts=True)
        inside = documents[shared >= least * sizes[documents]]
        is_excerpt = shared.max(initial=0) >= least * len(runs)
        is_made_of_them = (sizes[inside] + self.span - 1).sum() >= least * len(hashes)
        long_ones = inside[sizes[inside] >= SHORTEST]
        return Overlap(bool(is_excerpt or is_made_of_them), set(long_ones.tolist()))

    def _runs(self, hashes: Hashes) -> Hashes:
        runs = np.zeros(max(0, len(hashes) - self.span + 1), np.uint64)
        for start in range(self.span):
            runs = runs * MIX + hashes[start : start + len(runs)]
        return np.unique(runs)


def _hashes(words: list[bytes]) -> Hashes:
    return np.fromiter(map(zlib.crc32, words), np.uint64, len(words))
