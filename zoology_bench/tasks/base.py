"""The contract between a task and everything else. Shared code asks a task nothing but this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar, Literal, TypedDict

import numpy as np

from zoology_bench.errors import require
from zoology_bench.tasks.examples import Examples, Role, Tokens
from zoology_bench.tasks.streams import stream

UNUSED = "left out"  # among the splits: the files that the user chose not to use


class SplitSource(TypedDict):
    """Where a split comes from. It is `cut` from the training files if it has none of its own."""

    size: int
    unit: str
    cut: bool
    files: list[str]  # the first hundred
    file_count: int


class Task:
    """A task needs `vocab_size`, `seq_len` and `sample`. All else has a default."""

    vocab_size: int
    seq_len: int  # of the longest row

    chance: float | None = None  # the recall of a random answer
    guessing: float | None = None  # the best recall without looking anything up
    ceiling: float | None = None  # the best possible recall
    loss: str = "answers"  # the default of train.loss: answers or next_token
    criterion: str = "recall"  # what runs are compared by: recall, loss or capacity
    input_layer: str | None = None  # the import path of a module that replaces the embedding
    head: str | None = None  # the import path of a module between the last layer and the logits
    paths: Sequence[str] = ()  # the names of the settings that are files
    fingerprint: str | None = None  # a hash of the files that it reads
    load_setting: str | None = None  # the name of the setting that counts a row's pairs
    fewest_held_out: int = 1  # rows that it takes to cover all that is tested
    statistics: Mapping[str, int] = MappingProxyType({})  # further columns for the record
    sources: Mapping[str, SplitSource] = MappingProxyType({})  # by split, if it reads files
    # How a pretrained model can read it: as `ids`, any of its tokens standing for the task's,
    # or as `text`, through the task's setting `tokenizer`.
    pretrained_reads: ClassVar[Literal["ids", "text"] | None] = None

    def sample(self, n: int, rng: np.random.Generator) -> Examples:
        """`n` training rows, which depend on `rng` alone."""
        raise NotImplementedError("a task needs a method `sample`")

    def sample_held_out(self, n: int, rng: np.random.Generator) -> Examples:
        """`n` rows for validation or test."""
        return self.sample(n, rng)

    def stages(self) -> list[Stage]:
        """Easier forms of the task for the curriculum, easiest first."""
        return []

    def rung(self, load: int) -> Task | None:
        """On a ladder: the task at that load alone, to test it further where recall is in doubt."""
        return None

    def spell(self, token: int) -> str:
        """How `show` and `inspect` write a token."""
        return str(token)

    def marks(self, examples: Examples) -> tuple[Tokens | None, Mapping[Role, str]]:
        """The role that `show` puts under each token, and what each role means."""
        return examples.roles, {role: role.name.lower() for role in Role}

    def draw(self, split: str, n: int, rng: np.random.Generator | None = None) -> Examples:
        """The rows of `train`, `valid` or `test`. Without `rng`, always the same ones."""
        sample = self.sample if split == "train" else self.sample_held_out
        return sample(n, rng or stream(split))


class StoredTask(Task):
    """A task whose rows come from files, and so are limited in number."""

    sizes: Mapping[str, int] = MappingProxyType({})  # rows by split, if they are used as they are
    companions: Sequence[Path] = ()  # files that an export of the rows needs, such as a tokenizer

    def split(self, name: str, n: int | None = None) -> Examples:
        """All the split's rows or, if there are more than `n`, always the same `n`."""
        raise NotImplementedError

    def after_training(self, **changes: Any) -> StoredTask:
        """The task with other settings, for a model that has learned this one."""
        raise NotImplementedError

    def as_test(self, n: int) -> Examples:
        """The test rows for a model that was trained on other files."""
        return self.split("test", n)

    def draw(self, split: str, n: int, rng: np.random.Generator | None = None) -> Examples:
        """At most `n` rows; but a test split of a known size is used whole."""
        return self.split(split, None if split == "test" and self.sizes else n)


@dataclass(frozen=True, eq=False)
class Stage:
    """An easier form of a task. Its rows use the real task's token ids, and are no longer.

    tokens   the ids that its rows use, if not all: the loss is then a softmax over these alone
    revise   the tasks whose rows are mixed in; by default, those of the three stages below
    scored   true if the real task tests such rows, so that training may end here
    """

    name: str
    task: Task
    tokens: Tokens | None = None
    revise: Sequence[Task] | None = None
    scored: bool = False


REQUIRED = ("vocab_size", "seq_len", "sample")
OPTIONAL_VALUES = ("chance", "guessing", "ceiling", "loss", "criterion", "input_layer", "head")
OPTIONAL_METHODS = ("sample_held_out", "stages", "rung", "spell")


class PlainTask(Task):
    """A user's task that does not inherit from `Task`. Its other names mean nothing to us."""

    def __init__(self, own: Any) -> None:
        self.own = own
        self.load_setting = "num_pairs" if hasattr(own, "num_pairs") else None
        for name in (*REQUIRED, *OPTIONAL_VALUES, "fingerprint", "load_setting"):
            if (value := getattr(own, name, None)) is not None:
                setattr(self, name, value)
        for name in OPTIONAL_METHODS:
            if callable(method := getattr(own, name, None)):  # or it is a setting of that name
                setattr(self, name, method)


def as_task(own: Any) -> Task:
    """Any object with the required members, as a `Task`."""
    for name in REQUIRED:
        require(hasattr(own, name), f"{type(own).__name__} has no `{name}`.")
    return own if isinstance(own, Task) else PlainTask(own)


def as_written(task: Task) -> Any:
    """The object that the task's own class made: the inverse of `as_task`."""
    return task.own if isinstance(task, PlainTask) else task
