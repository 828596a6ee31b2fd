"""Capacity: the number of pairs at which recall falls through 0.9."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

HELD = 0.9


class Capacity(NamedTuple):
    """How many pairs a model holds."""

    pairs: float
    at_least: bool  # recall never fell, so the model holds the largest load, and perhaps more


def capacity(by_load: Mapping[str, Sequence[Any]], threshold: float = HELD) -> Capacity:
    """From the slice of recall by load: its first fall, interpolated in log pairs.

    It is 0 for a model that does not hold even the smallest load.
    """
    held = None
    for load, recall in zip(by_load["value"], by_load["recall"], strict=True):
        if recall >= threshold:
            held = load, recall
        elif held is None:
            return Capacity(0.0, False)
        else:
            held_load, held_recall = held
            share = (held_recall - threshold) / (held_recall - recall)
            return Capacity(held_load * (load / held_load) ** share, False)
    return Capacity(float(by_load["value"][-1]), True)


def in_words(pairs: float, at_least: bool) -> str:
    """`6.7`, or `at least 64`."""
    number = f"{pairs:,.1f}"
    return f"at least {number.removesuffix('.0')}" if at_least else number
