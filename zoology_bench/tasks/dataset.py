"""A user's own rows of token ids, as a task."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from zoology_bench.errors import require
from zoology_bench.tasks.base import OPTIONAL_VALUES, SplitSource, StoredTask
from zoology_bench.tasks.examples import IGNORE, Examples, Role, padding
from zoology_bench.tasks.io.splits import SPLITS, Rule, Way, describe
from zoology_bench.tasks.io.storage import Column, Source, open_source

MOST_ECHOES = 0.8  # the share of the targets that may equal their inputs, unless told so


@dataclass(frozen=True)
class Dataset(StoredTask):
    """`path` is a folder, a Parquet or JSON Lines file, or a name on the Hugging Face Hub.

    aligned=True     targets[t] is the right output on reading inputs[t]
    aligned=False    it is targets[t + 1], as in the `labels` of Hugging Face's language models
    """

    path: str
    inputs: str = "input_ids"
    targets: str = "targets"
    aligned: bool | None = None
    vocab_size: int | None = None  # type: ignore[assignment]  # counted, unless given
    holdout: float = 0.1
    subset: str | None = None
    valid_split: str | None = None
    test_split: str | None = None
    splits: Way = "by_name"
    paths = ("path",)

    def __post_init__(self) -> None:
        require(0 < self.holdout < 0.5, f"holdout={self.holdout} must be above 0 and below 0.5.")
        card = self._source.card  # an export passes on what its task had said of itself
        vars(self).update({k: card[k] for k in OPTIONAL_VALUES if card.get(k) is not None})
        ids = [split[name] for split in self._source.splits.values() for name in self._named]
        if self.vocab_size is None:
            size = card.get("vocab_size") or 1 + max(int(c.values.max()) for c in ids)
            object.__setattr__(self, "vocab_size", size)
        stated = card.get("vocab_size", self.vocab_size)
        require(
            stated == self.vocab_size,
            f"{self.path} has vocab_size={stated}, not {self.vocab_size}.",
        )
        for split in self._source.splits.values():
            self._check(*(split[name] for name in self._named))
        for name, (origin, rows) in self._rows.items():
            scored = self._columns(origin)["targets"].count(lambda ids: ids != IGNORE)
            require(
                scored[rows].any(), f"Column '{self.targets}' scores nothing in the {name} rows."
            )

    @property
    def _named(self) -> tuple[str, str]:
        return self.inputs, self.targets

    @cached_property
    def _source(self) -> Source:
        rule = Rule(self.splits, self.valid_split, self.test_split)
        source = open_source(self.path, self.subset, self._named, rule)
        # An export's card says nothing about other columns.
        return source if self._named == ("input_ids", "targets") else replace(source, card={})

    @cached_property
    def seq_len(self) -> int:
        return max(int(split[self.inputs].lengths.max()) for split in self._source.splits.values())

    @property
    def fingerprint(self) -> str:
        return self._source.digest

    @property
    def sizes(self) -> dict[str, int]:
        return {name: len(rows) for name, (_, rows) in self._rows.items()}

    @property
    def sources(self) -> dict[str, SplitSource]:
        return describe(self.sizes, "rows", self._source.files)

    def split(self, name: str, n: int | None = None) -> Examples:
        split, rows = self._rows[name]
        if n is not None and n < len(rows):
            rows = np.sort(np.random.default_rng(0).choice(rows, n, replace=False))
        return self._examples(split, rows)

    def after_training(self, **changes: Any) -> Dataset:
        return replace(self, **changes)

    def as_test(self, n: int) -> Examples:
        """The whole test split or, without one, all rows."""
        name = "test" if "test" in self._source.splits else "train"
        return self._examples(name, np.arange(len(self._source.splits[name][self.inputs].lengths)))

    def sample(self, n: int, rng: np.random.Generator) -> Examples:
        split, rows = self._rows["train"]
        return self._examples(split, rng.choice(rows, n))

    def _check(self, inputs: Column, targets: Column) -> None:
        size = self.vocab_size or 0
        inputs.refuse_rows(inputs.lengths != targets.lengths, f"is not as long as '{self.targets}'")
        outside = f"outside the vocabulary of {size}"
        top = np.inf if self.input_layer else size
        inputs.refuse((inputs.values < 0) | (inputs.values >= top), outside)
        scored = targets.values != IGNORE
        wrong = scored & ((targets.values < 0) | (targets.values >= size))
        targets.refuse(wrong, f"{outside}; {IGNORE} marks what is not scored")
        if self.aligned or self._source.card:
            return
        require(
            self.aligned is False or not (self.targets == "labels" or _echoes(inputs, targets)),
            f"Is column '{self.targets}' aligned? Say task.aligned=true if position t holds the "
            "answer to input t, or task.aligned=false for Hugging Face's unshifted labels.",
        )
        require(
            self.aligned is None or not _echoes(inputs, targets.shifted()),
            f"With task.aligned=false, nearly every target in '{self.targets}' is its own input.",
        )

    @cached_property
    def _rows(self) -> dict[str, tuple[str, np.ndarray]]:
        """Each of our splits: the stored split that it comes from, and its rows there."""
        counts = {
            name: len(split[self.inputs].lengths) for name, split in self._source.splits.items()
        }
        rows = {name: (name, np.arange(count)) for name, count in counts.items()}
        left = np.random.default_rng(0).permutation(counts["train"])
        for name in (name for name in SPLITS if name not in counts):
            cut, left = np.split(left, [max(1, round(self.holdout * counts["train"]))])
            require(
                len(left) > 0, f"{counts['train']} rows are too few to cut a {name} split from."
            )
            rows |= {name: ("train", np.sort(cut)), "train": ("train", np.sort(left))}
        return rows

    def _columns(self, split: str) -> dict[str, Column]:
        stored = self._source.splits[split]
        targets = stored[self.targets].shifted() if self.aligned is False else stored[self.targets]
        others = {name: column for name, column in stored.items() if name not in self._named}
        return others | {"inputs": stored[self.inputs], "targets": targets}

    def _examples(self, split: str, rows: np.ndarray) -> Examples:
        columns = self._columns(split)
        inputs = columns["inputs"]
        columns.setdefault(
            "roles", replace(inputs, values=np.full(len(inputs.values), Role.PLAIN, np.int8))
        )
        shape = len(rows), int(inputs.lengths.max())
        arrays = {}
        for name, column in columns.items():
            if name == "weights":
                arrays[name] = column.values[rows]
            else:
                dtype = np.int64 if name in ("inputs", "targets") else column.values.dtype
                arrays[name] = column.fill(padding(name, shape, dtype), rows)
        return Examples.from_arrays(arrays, self._source.card.get("labels", {}))


def _echoes(inputs: Column, targets: Column) -> bool:
    """Copying the input would score so high that the targets can hardly be meant.

    The commonest target may be padding, which the inputs spell differently.
    """
    scored = targets.values != IGNORE
    wanted, copied = targets.values[scored], (targets.values == inputs.values)[scored]
    ids, counts = np.unique(wanted, return_counts=True)
    unpadded = copied[wanted != ids[counts.argmax()]] if len(ids) > 2 else copied
    return any(same.sum() > MOST_ECHOES * len(same) for same in (copied, unpadded))
