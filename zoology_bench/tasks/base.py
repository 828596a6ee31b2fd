"""What a task is: a frozen dataclass that samples aligned inputs and targets."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Tokens = NDArray[np.int64]

IGNORE = -100  # the target where nothing is scored


@dataclass(frozen=True)
class Examples:
    """Arrays of shape (n, seq_len). targets[i, t] is the right output on reading inputs[i, t].

    `slices` holds facts about each scored position, such as the distance to its key.
    Recall is reported for each of their values. `weights` (n,) says how much each answer of a
    row counts in the scores; by default all count the same.
    """

    inputs: Tokens
    targets: Tokens
    slices: dict[str, NDArray[np.integer]] = field(default_factory=dict)
    weights: NDArray[np.floating] | None = None


class Task(Protocol):
    """A task whose validation and test data differ from training adds `sample_held_out`."""

    @property
    def vocab_size(self) -> int: ...

    @property
    def seq_len(self) -> int: ...

    @property
    def chance(self) -> float:
        """The recall of a uniform guess among all possible answers."""

    @property
    def guessing(self) -> float:
        """The best recall that a model can get without recalling."""

    def sample(self, n: int, rng: np.random.Generator) -> Examples: ...
