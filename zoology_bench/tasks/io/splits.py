"""Which file belongs to which split. One rule serves text and rows, and it never guesses."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from zoology_bench.errors import InputError, require, unknown
from zoology_bench.tasks.base import UNUSED, SplitSource

# Our splits, and what they may be called. An export uses the first name.
SPLITS = {
    "train": ("train", "training"),
    "valid": ("validation", "valid", "val", "dev", "eval", "evaluation"),
    "test": ("test", "testing"),
}
SPLIT_WORDS = {word for words in SPLITS.values() for word in words}
HELD_OUT = ("heldout", "holdout", "unseen")  # no training data, but which split is unclear
# Files about the data, which are no part of it.
NOTES = re.compile(
    r"(readme.*|licen[cs]e([-_]\w+)?|copying|notice|citation|changelog|datasheet|dataset_card)"
    r"(\.(txt|md|rst))?",
    re.IGNORECASE,
)
NO_DATA = (
    ".py",
    ".sh",
    ".ipynb",
    ".log",
    ".yaml",
    ".yml",
    ".png",
    ".jpg",
    ".pdf",
    ".html",
    ".lock",
)
NAMED_SHARE = 0.25  # of a folder's files: beyond it, names of splits are no coincidence
LISTED = 100
Way = Literal["by_name", "named_only", "pooled"]
Assignment = dict[str, list[str]]  # the names that go to each split that has any, and to UNUSED


class Rule(NamedTuple):
    """The task's settings `splits`, `valid_split` and `test_split`."""

    way: Way = "by_name"
    valid: str | None = None
    test: str | None = None

    @property
    def chosen(self) -> dict[str, str]:
        """The names that the user gave. `train` means that the split is to be cut from that."""
        given = {"valid": self.valid, "test": self.test}
        return {split: name.lower() for split, name in given.items() if name}


def assign_files(names: Sequence[str], rule: Rule, where: object) -> Assignment:
    """`names` are paths inside a folder. Unless they name splits, all are for training."""
    data = [name for name in names if not is_note(name)]
    if rule.way == "pooled" or not (_names_splits(data) or set(rule.chosen.values()) - {"train"}):
        return {"train": list(names)}
    found = _assign(data, rule, where)
    notes = [name for name in names if is_note(name)]
    return found | ({UNUSED: [*found.get(UNUSED, []), *notes]} if notes else {})


def is_note(name: str) -> bool:
    """In a split's folder only a README is one: test/citation.txt is a document."""
    path = PurePosixPath(name.lower())
    is_document = _splits_in(name) and not path.name.startswith("readme")
    return bool(NOTES.fullmatch(path.name)) and not is_document


def assign_stored(names: Sequence[str], rule: Rule, where: object) -> Assignment:
    """`names` are the splits of a dataset. If it has just one, that is for training."""
    alone = len(names) == 1 and not set(rule.chosen.values()) - {"train"}
    return {"train": list(names)} if alone or rule.way == "pooled" else _assign(names, rule, where)


def _assign(names: Sequence[str], rule: Rule, where: object) -> Assignment:
    """Each goes to the one split that it names."""
    chosen = {split: name for split, name in rule.chosen.items() if name != "train"}
    require(len(set(chosen.values())) == len(chosen), "valid_split and test_split must differ.")
    found: Assignment = {}
    for name, telling in zip(names, _telling(names), strict=True):
        named = [split for split, own in chosen.items() if _mentions(name, own)]
        named = named or [split for split in _splits_in(telling) if split not in rule.chosen]
        require(
            len(named) < 2,
            f"{where}: the name {name} fits the splits {' and '.join(named)}. Rename it.",
        )
        found.setdefault(named[0] if named else UNUSED, []).append(name)
    for split in chosen.keys() - found.keys():
        raise unknown(f"{split}_split", chosen[split], names)
    is_settled = bool(rule.chosen) and {"valid", "test"} <= {*found, *rule.chosen}
    if "train" not in found or (UNUSED in found and not is_settled and rule.way == "by_name"):
        raise InputError(_unclear(found, where))
    return found


def describe(sizes: Mapping[str, int], unit: str, given: Assignment) -> dict[str, SplitSource]:
    """For the record."""
    sources = {}
    for split in (*SPLITS, *given.keys() & {UNUSED}):
        files = given.get(split, given["train"])
        sources[split] = SplitSource(
            size=sizes.get(split, 0),
            unit=unit,
            cut=split not in given,
            files=files[:LISTED],
            file_count=len(files),
        )
    return sources


def is_stray_split(name: str) -> bool:
    """A file such as test.npy counts as data, so that it is not passed over for its type."""
    path = PurePosixPath(name)
    words = _spellings(name) if len(path.parts) == 1 else set(path.name.lower().split("."))
    return bool(words & {*HELD_OUT, *SPLIT_WORDS}) and path.suffix.lower() not in NO_DATA


def _splits_in(name: str) -> list[str]:
    """The outermost part of the path that names any decides: train/test_utils.txt is training.

    A part that only mentions a split does not overrule a file's very name: my_train/test.txt
    fits two.
    """
    parts = name.split("/")
    for part in parts:
        words = _spellings(part)
        if words & SPLIT_WORDS:
            words |= set() if _stem(part) in SPLIT_WORDS else {_stem(parts[-1])}
            return [split for split, names in SPLITS.items() if words & {*names}]
    return []


def _telling(names: Sequence[str]) -> list[str]:
    """Without the folder that all are in, if the rest names splits: training/test.txt."""
    shared = posixpath.commonpath([posixpath.dirname(name) for name in names] or [""])
    rests = [name.removeprefix(f"{shared}/") for name in names]
    return rests if any(map(_splits_in, rests)) else list(names)


def _stem(part: str) -> str:
    return part.lower().partition(".")[0]


def _spellings(part: str) -> set[str]:
    """Its words, also as in testset, trainA and held-out."""
    words = [*_words(part), *_words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", part))]
    words += [first + second for first, second in pairwise(words) if second == "out"]
    return {re.sub(r"(set|data|split)$", "", word) for word in words}


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", text).lower())


def _mentions(name: str, chosen: str) -> bool:
    return f" {' '.join(_words(chosen))} " in f" {' '.join(_words(name))} "


def _names_splits(names: Sequence[str]) -> bool:
    """Deep among many documents, one may be called `test` by chance; but not beside a `train`."""
    held_out = {*HELD_OUT, *SPLITS["valid"], *SPLITS["test"]}
    names = _telling(names)
    stems = {_stem(part) for name in names for part in name.split("/")}
    paired = stems & {*SPLITS["train"]} and stems & held_out
    on_top = {_stem(name.partition("/")[0]) for name in names} & held_out
    named = sum(bool(_splits_in(name) or _spellings(name) & {*HELD_OUT}) for name in names)
    return len(names) > 1 and bool(paired or on_top or named >= NAMED_SHARE * len(names))


def _unclear(found: Assignment, where: object) -> str:
    names = found.get(UNUSED, [])
    if "train" not in found:
        names = [*found.get("valid", []), *found.get("test", []), *names]
    shown = ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")
    if "train" not in found:
        problem = f"{where} has held-out files, but none is named train. There is {shown}."
        return (
            f"{problem} Rename the training files, or say task.splits=pooled to ignore all names."
        )
    return (
        f"{where}: which split is this for? There is {shown}. Rename it, or name it as "
        "task.valid_split or task.test_split. task.splits=named_only leaves it out, and "
        "task.splits=pooled ignores all names."
    )
