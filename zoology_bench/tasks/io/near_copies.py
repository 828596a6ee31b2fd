"""Training documents that nearly repeat held-out ones, found with datasketch's MinHash.

Documents are compared whole and piece by piece, so that an excerpt is found too, and a copy that
was cut into other documents. The words themselves say where a piece ends, so copies are cut alike.
A few lines of a long document are not alike to it in that sense: `excerpts.py` finds those.
"""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from zoology_bench.tasks.io.excerpts import Excerpts, Overlap

UNSPACED = r"\u2e80-\u9fff\u0e00-\u0e7f"  # Chinese, Japanese, Thai: a letter counts as a word
WORD = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+")
SHINGLE = 5  # words
PIECE, SHORTEST = 128, 16  # words: on average, and at least
BANDS, BAND = 32, 2  # of the index, which then offers 95% of the pairs that are just alike
ALIKE = 0.3  # the Jaccard similarity of two stretches' shingles
SHARED = 0.5  # of either document, in stretches that are alike
MOST_ALIKE = 8  # stretches of one kind in the index, or boilerplate would take quadratic time


class Known(NamedTuple):
    """A stretch of a held-out document."""

    document: int
    share: float
    sketch: Any


def near_copies(training: Iterable[str], held_out: Iterable[str]) -> list[int]:
    """Their places among the training documents."""
    alike, excerpts = HeldOut(), Excerpts(SHINGLE)
    for document, words in enumerate(map(_words, held_out)):
        alike.add(document, words)
        excerpts.add(words)
    copies: set[int] = set()
    holders: defaultdict[int, set[int]] = defaultdict(set)
    for place, words in enumerate(map(_words, training)):
        found = alike.compare(words), excerpts.compare(words)
        if any(overlap.is_held_out for overlap in found):
            copies.add(place)
        for document in found[0].holds | found[1].holds:
            holders[document].add(place)
    # What stands in many longer documents is a licence or a footer, and they are no copies of it.
    return sorted(copies.union(*(h for h in holders.values() if len(h) <= MOST_ALIKE)))


def _words(text: str) -> list[bytes]:
    return [word.encode() for word in WORD.findall(text.casefold())]


class HeldOut:
    """An index of the held-out documents."""

    def __init__(self) -> None:
        from datasketch import MinHash, MinHashLSH

        self.blank = MinHash(BANDS * BAND, hashfunc=zlib.crc32)
        self.index = MinHashLSH(num_perm=BANDS * BAND, params=(BANDS, BAND))
        self.known: list[Known] = []

    def add(self, document: int, words: list[bytes]) -> None:
        for _, share, sketch in self._stretches(words):
            if len(self._alike(sketch, ALIKE)) < MOST_ALIKE:
                self.index.insert(len(self.known), sketch)
                self.known.append(Known(document, share, sketch))

    def compare(self, text: list[bytes]) -> Overlap:
        own, found = 0.0, set()
        for words, share, sketch in self._stretches(text):
            keys = self._alike(sketch, ALIKE)
            # With few distinct words, any two texts are alike: backwards as much as forwards.
            if keys and not self._alike(self._sketch(words[::-1]), ALIKE / 2):
                own += share
                found |= keys
        theirs: defaultdict[int, float] = defaultdict(float)
        for key in found:
            theirs[self.known[key].document] += self.known[key].share
        return Overlap(own >= SHARED, {d for d, share in theirs.items() if share >= SHARED})

    def _alike(self, sketch: Any, least: float) -> set[int]:
        offered = self.index.query(sketch)
        return {key for key in offered if self.known[key].sketch.jaccard(sketch) >= least}

    def _stretches(self, words: list[bytes]) -> Iterator[tuple[list[bytes], float, Any]]:
        """Each piece and then the whole: its words, its share of the text, and its sketch."""
        pieces, whole = list(_pieces(words)), self.blank.copy()
        for piece in pieces:
            whole.merge(sketch := self._sketch(piece))
            yield piece, len(piece) / len(words), sketch
        if len(pieces) > 1:
            yield words, 1.0, whole

    def _sketch(self, words: list[bytes]) -> Any:
        sketch = self.blank.copy()
        sketch.update_batch(map(b" ".join, zip(*(words[i:] for i in range(SHINGLE)), strict=False)))
        return sketch


def _pieces(words: list[bytes]) -> Iterator[list[bytes]]:
    start = 0
    for end, (first, second) in enumerate(pairwise(words)):
        if (
            zlib.crc32(first + second) % PIECE == 0
            and start + SHORTEST <= end <= len(words) - SHORTEST
        ):
            yield words[start:end]
            start = end
    if len(words) - start >= SHINGLE:
        yield words[start:]
