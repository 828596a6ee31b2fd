"""Each use of randomness has a stream of its own, so that no seed can replay the test set."""

import numpy as np

USES = ("train", "valid", "test", "fresh", "shuffle", "rank", "stage", "revise", "continue")


def stream(use: str, *place: int) -> np.random.Generator:
    """The generator for one use, at a place such as (block, seed)."""
    return np.random.default_rng([USES.index(use) + 1, *place])
