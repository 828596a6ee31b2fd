"""What training has shown of the test data: rows that recur, and facts that never came up."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from zoology_bench.tasks.examples import IGNORE, Examples
from zoology_bench.tasks.ladder import LOAD
from zoology_bench.training.scoring import answer_weights


class Exposure(NamedTuple):
    """Two shares of the test data."""

    overlap: float  # the share of test rows that are training rows too
    unseen: float  # the share of test answers that need a fact which training left out


def exposure(training: Iterable[Examples], test: Examples) -> Exposure:
    """Compares the test rows with every block of training rows."""
    scored = test.targets != IGNORE
    rows = _hashes(test)
    if LOAD in test.slices:  # there are too few rows of one pair to keep any apart
        rows = rows[test.slices[LOAD].max(1) > 1]
    facts = np.full(scored.sum(), IGNORE) if test.facts is None else test.facts[scored]
    new_rows, new_facts = np.unique(rows), np.unique(facts[facts != IGNORE])
    for block in training:
        new_rows = np.setdiff1d(new_rows, _hashes(block))
        if block.facts is not None:
            new_facts = new_facts[~np.isin(new_facts, block.facts[block.facts != IGNORE])]
    unseen = np.average(np.isin(facts, new_facts), weights=answer_weights(test))
    recurring = np.isin(rows, new_rows, invert=True).sum()
    return Exposure(float(recurring / max(1, len(rows))), float(unseen))


def _hashes(examples: Examples) -> np.ndarray:
    """64 bits a row, which padding leaves as they are."""
    factors = np.random.default_rng(0).integers(2**62, size=examples.inputs.shape[1]) * 2 + 1
    return examples.inputs.astype(np.int64) @ factors
