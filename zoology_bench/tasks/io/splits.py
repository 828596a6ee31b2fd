"""Which file belongs to which split. One rule serves text and rows, and it never guesses."""

import re
from collections.abc import Collection, Mapping, Sequence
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
# Files about the data, which are no part of it.
NOTES = re.compile(
    r"(readme|licen[cs]e|copying|notice|citation|changelog|datasheet|dataset_(card|infos?))\b.*",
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
    data = [name for name in names if not NOTES.fullmatch(PurePosixPath(name).name)]
    if rule.way == "pooled" or not (_names_splits(data) or set(rule.chosen.values()) - {"train"}):
        return {"train": list(names)}
    return _assign(data, rule, where)


def assign_stored(names: Sequence[str], rule: Rule, where: object) -> Assignment:
    """`names` are the splits of a dataset. If it has just one, that is for training."""
    alone = len(names) == 1 and not set(rule.chosen.values()) - {"train"}
    return {"train": list(names)} if alone or rule.way == "pooled" else _assign(names, rule, where)


def _assign(names: Sequence[str], rule: Rule, where: object) -> Assignment:
    """Each goes to the one split that it names."""
    chosen = {split: name for split, name in rule.chosen.items() if name != "train"}
    require(len(set(chosen.values())) == len(chosen), "valid_split and test_split must differ.")
    found: Assignment = {}
    for name in names:
        named = [split for split, own in chosen.items() if _mentions(name, own)]
        named = named or [split for split in _splits_in(name) if split not in rule.chosen]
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
    path = PurePosixPath(name.lower())
    is_split = any(word in names for names in SPLITS.values() for word in path.name.split("."))
    return is_split and path.suffix not in NO_DATA


def _splits_in(name: str) -> list[str]:
    """The outermost part of the path that names any decides: train/test_utils.txt is training."""
    for part in name.split("/"):
        words = set(_words(part))
        if named := [split for split, names in SPLITS.items() if words & {*names}]:
            return named
    return []


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", text).lower())


def _mentions(name: str, chosen: str) -> bool:
    return f" {' '.join(_words(chosen))} " in f" {' '.join(_words(name))} "


def _names_splits(names: Collection[str]) -> bool:
    """Among many documents, one may be called `test` by chance; but not beside a `train`."""
    whole = {part.lower().partition(".")[0] for name in names for part in name.split("/")}
    exact = {split for split, spellings in SPLITS.items() if whole & {*spellings}}
    often = sum(bool(_splits_in(name)) for name in names) >= NAMED_SHARE * len(names)
    return len(names) > 1 and (often or ("train" in exact and len(exact) > 1))


def _unclear(found: Assignment, where: object) -> str:
    names = found.get(UNUSED) or [name for names in found.values() for name in names]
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
