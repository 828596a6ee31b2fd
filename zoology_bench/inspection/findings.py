"""What an inspection found, as plain data. The JSON, the page and the terminal all show this."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

Row = dict[str, Any]


@dataclass(frozen=True)
class Map:
    """One head's weights (queries, keys) on one example. A wide map is pooled over keys."""

    title: str
    weights: list[list[float]]
    queries: list[str]
    keys: list[str]


@dataclass
class Findings:
    """All that `inspect` has to say: facts, tables, examples and notes."""

    title: str
    facts: dict[str, str] = field(default_factory=dict)
    tables: dict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))
    examples: list[Row] = field(default_factory=list)  # each with a title, a text and candidates
    maps: list[Map] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    def leave_out(self, what: str, why: str) -> None:
        self.left_out.append(f"{what}: {why}.")


def printable(text: str) -> str:
    """Line breaks and a terminal's control characters are spelled out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
