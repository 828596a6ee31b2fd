"""The tables of an inspection, in the order shown, and their cells as words."""

import math
from collections.abc import Sequence
from typing import Any

from zoology_bench.inspection.findings import Row, printable

LEAD = "the vote for the right token less that for the likeliest wrong one"
TABLES = {
    "cells": (
        "Who decides",
        "Shares of the answers: means over seeds, at the learning rate chosen on validation. "
        "Dots are seeds.",
    ),
    "cell_votes": ("Leads and ablations", f"A lead is the mean of {LEAD}, in logits."),
    "classes": (
        "Who decides",
        "A source backs an answer if its vote alone makes that token at least twice as likely as "
        "any other. Wrong answers of memory alone are confabulations; where memory outvotes the "
        "context, there is a collision.",
    ),
    "sources": ("Lead of the right answer, by source", f"The mean of {LEAD}, in logits."),
    "layers": ("Lead of the right answer, by layer", f"The mean of {LEAD}, in logits."),
    "layer_votes": ("Votes by layer", "Logits, less their mean over the vocabulary."),
    "ablation": (
        "Ablations",
        "Votes are direct effects. Silencing a source also changes what later layers write, so "
        "the two differ as far as it works through them.",
    ),
    "silenced": (
        "Ablations",
        "Votes are direct effects. Silencing a source also changes what later layers write, and "
        "the final norm's divisor.",
    ),
    "heads": (
        "Heads",
        "Regime, entropy, separation and induction are taken at the answers, the rest at all "
        "positions. Entropy is 0 for one token and 1 for an even spread. Separation is 1 less "
        "the cosine between the key with most weight and its nearest neighbour.",
    ),
    "mixing": (
        "Over-mixing",
        "The mean cosine between the residual streams of two positions: 1 when all are alike.",
    ),
    "memories": (
        "Stored memories",
        "The rows that fire are the fewest that make up 90% of the length of what all rows write. "
        "The last column is how many tokens were counted.",
    ),
    "rows": (
        "Strongest rows on the example",
        "Each row's share of the length that all rows write, and its largest direct votes.",
    ),
    "parts": ("Recall by part", ""),
    "distance": ("Recall by distance", "Tokens from the answer back to its source."),
    "load": ("Recall by load", "Value tokens read before the answer."),
    "kinds": ("Kinds of wrong answer", ""),
    "blending": (
        "Does blended attention predict errors?",
        "The chance that a head's entropy is higher on a wrong answer than on a right one. "
        "At 0.5 it says nothing.",
    ),
}


def missing(value: Any) -> bool:
    """True for None and NaN."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def as_words(rows: Sequence[Row]) -> tuple[list[str], list[list[str]]]:
    """A header and cells, without the columns that no row has."""
    header = [*dict.fromkeys(key for row in rows for key in row)]
    header = [key for key in header if not all(missing(row.get(key)) for row in rows)]
    return header, [[_cell(key, row.get(key)) for key in header] for row in rows]


def _cell(column: str, value: Any) -> str:
    if missing(value):
        return ""
    if isinstance(value, float):
        return f"{value:.3g}" if column.endswith("probability") else f"{value:z.3f}"
    return f"{value:,}" if isinstance(value, int) else printable(value)
