"""Rows of a task: aligned inputs and targets, and what is known about each answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

Tokens = NDArray[np.integer[Any]]

IGNORE = -100  # where nothing is scored, and where a mark does not apply
GROUPS = ("slices", "lures", "probes")


class Role(IntEnum):
    PLAIN = 0
    KEY = 1
    VALUE = 2
    QUERY = 3
    MARKER = 4
    PADDING = 5


@dataclass(frozen=True)
class Examples:
    """Arrays of shape (n, seq_len). targets[i, t] is the right output on reading inputs[i, t].

    slices   facts about each answer, such as the distance to its key; recall is given per value
    labels   names for a slice's values 0, 1, ...; these parts are also followed during training
    roles    each token's Role, for `show` and for classing wrong answers
    lures    by kind, the wrong answer that is most to be expected, such as a stale value
    probes   other targets, scored apart and never trained on
    facts    the number of the stored fact that an answer teaches or needs
    weights  (n,): how much each answer of a row counts in the scores
    """

    inputs: Tokens
    targets: Tokens
    slices: dict[str, Tokens] = field(default_factory=dict)
    labels: dict[str, Sequence[str]] = field(default_factory=dict)
    roles: Tokens | None = None
    lures: dict[str, Tokens] = field(default_factory=dict)
    probes: dict[str, Tokens] = field(default_factory=dict)
    facts: Tokens | None = None
    weights: NDArray[np.floating] | None = None

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Every array, under a flat name such as `slices.distance`."""
        plain = {name: x for name, x in vars(self).items() if isinstance(x, np.ndarray)}
        return plain | {f"{g}.{name}": x for g in GROUPS for name, x in getattr(self, g).items()}

    @staticmethod
    def from_arrays(arrays: Mapping[str, Any], labels: Mapping[str, Sequence[str]]) -> Examples:
        fields: dict[str, Any] = {group: {} for group in GROUPS}
        for name, array in arrays.items():
            group, _, member = name.partition(".")
            (fields[group] if member else fields)[member or name] = array
        return Examples(**fields, labels=dict(labels))

    def rows(self, index: slice | Tokens) -> Examples:
        return self.from_arrays({name: x[index] for name, x in self.arrays().items()}, self.labels)

    def with_next_tokens(self) -> Examples:
        """Every position's target is the next token, unless it has an answer or meets padding."""
        following = np.full_like(self.targets, IGNORE)
        following[:, :-1] = self.inputs[:, 1:]
        if self.roles is not None:
            padding = self.roles == Role.PADDING
            following[:, :-1][padding[:, 1:] | padding[:, :-1]] = IGNORE
        return replace(self, targets=np.where(self.targets == IGNORE, following, self.targets))


def padding(name: str, shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """What the array called `name` holds beyond the end of a row."""
    return np.full(shape, {"inputs": 0, "roles": Role.PADDING}.get(name, IGNORE), dtype)
