"""Stored rows, read through Hugging Face `datasets` into flat arrays."""

import glob
import hashlib
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zoology_bench.errors import InputError, one_line, require, unknown
from zoology_bench.tasks.base import IGNORE

# Our splits, and what they may be called. An export uses the first name.
SPLITS = {
    "train": ("train",),
    "valid": ("validation", "valid", "val", "dev", "eval"),
    "test": ("test",),
}
READERS = {"parquet": "from_parquet"} | dict.fromkeys(("jsonl", "ndjson", "json"), "from_json")
TEXT = ("txt", "text", "md", "rst")
USUAL_FOLDERS = ("runs", "results", "data", "models")  # meant even from the wrong directory
MASK = "attention_mask"
Chosen = tuple[str | None, str | None]  # the names of the validation and test splits, if given
CARD, CARD_KEY, CARD_FORMAT = "README.md", "zoology_bench", 1


@dataclass(frozen=True)
class Column:
    """Rows of unequal length, end to end."""

    name: str
    split: str
    values: NDArray[Any]
    lengths: NDArray[np.int64]

    @property
    def starts(self) -> NDArray[np.int64]:
        return self.lengths.cumsum() - self.lengths

    def count(self, test: Callable[[NDArray[Any]], NDArray[np.bool_]]) -> NDArray[np.int64]:
        found = np.flatnonzero(test(self.values))
        return np.diff(np.searchsorted(found, self.lengths.cumsum()), prepend=0)

    def shifted(self) -> "Column":
        values = np.roll(self.values.astype(np.int64), -1)
        values[self.lengths.cumsum()[self.lengths > 0] - 1] = IGNORE
        return replace(self, values=values)

    def under(self, mask: "Column") -> "Column":
        """Without the padding that the mask marks with 0."""
        mask.refuse_rows(mask.lengths != self.lengths, f"is not as long as '{self.name}'")
        return replace(
            self, values=self.values[mask.values != 0], lengths=mask.count(lambda x: x != 0)
        )

    def fill(self, array: NDArray[Any], rows: NDArray[np.int64]) -> NDArray[Any]:
        position = np.arange(array.shape[1])
        inside = position < self.lengths[rows, None]
        array[inside] = self.values[(self.starts[rows, None] + position)[inside]]
        return array

    def refuse_rows(self, bad: NDArray[np.bool_], problem: str) -> None:
        if bad.any():
            raise InputError(f"Row {bad.argmax() + 1} of {self.split}: '{self.name}' {problem}.")

    def refuse(self, bad: NDArray[np.bool_], why: str) -> None:
        if bad.any():
            value = self.values[bad.argmax()]
            self.refuse_rows(self.count(lambda _: bad) > 0, f"has {value}, which is {why}")


@dataclass(frozen=True)
class Source:
    splits: dict[str, dict[str, Column]]
    card: dict[str, Any]  # what `export` noted; empty for other data

    @cached_property
    def digest(self) -> str:
        state = hashlib.sha256(json.dumps(self.card, sort_keys=True, default=str).encode())
        for column in (column for split in self.splits.values() for column in split.values()):
            state.update(f"{column.split}.{column.name}".encode())
            for part in (column.lengths, column.values):
                state.update(part.astype(np.promote_types(part.dtype, np.int64), copy=False).data)
        return state.hexdigest()


def open_source(path: str, subset: str | None, names: tuple[str, ...], held_out: Chosen) -> Source:
    return _read(locate(path), subset, names, held_out, stamps(path))


def locate(path: str) -> Path | str:
    """A file or folder, or else a name on the Hub."""
    if (local := Path(path).expanduser()).exists():
        return local.resolve()
    is_file = file_type(local) in (*READERS, *TEXT, "csv")
    require(on_hub(path) and not is_file, f"{path} does not exist.")
    return path


def on_hub(name: str) -> bool:
    """owner/name, unless a folder has the owner's name: then it is a path, maybe mistyped."""
    owner = Path(name).parent
    is_folder = owner.exists() or owner.name in USUAL_FOLDERS
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name)) and not is_folder


def stamps(path: str) -> tuple[tuple[int, int, int], ...]:
    """What changes whenever a file there does."""
    local = Path(path).expanduser()
    files = filter(Path.exists, [local, *sorted(local.rglob("*"))])
    return tuple((s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(Path.stat, files))


def file_type(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix[1:]


@contextmanager
def stored_splits(
    where: Path | str, subset: str | None, held_out: Chosen
) -> Iterator[dict[str, tuple[str, Any]]]:
    """For each of our splits that is stored, its name there and its rows."""
    # datasets' own cache goes by a file's name and date, and can serve old content.
    with TemporaryDirectory() as scratch, _quiet():
        with _reading(where):
            stored = _load(where, subset, scratch)
        stored = dict.fromkeys(["train"], *stored.values()) if len(stored) == 1 else stored
        if "train" not in stored:
            raise InputError(f"{where} has no train split, only: {', '.join(stored)}.")
        yield {ours: (n, stored[n]) for ours, n in _match_splits([*stored], held_out).items()}


@lru_cache(maxsize=2)  # each run of a sweep builds its task several times
def _read(
    where: Path | str, subset: str | None, names: tuple[str, ...], held_out: Chosen, stamps: object
) -> Source:
    with _reading(where):
        card, splits = _card(where), {}
    with stored_splits(where, subset, held_out) as stored:
        for ours, (name, rows) in stored.items():
            table = rows.with_format("arrow")[:]
            require(len(table) > 0, f"The {name} split of {where} has no rows.")
            extras = [column for column in card.get("columns", []) if column in table.column_names]
            columns = {c: _column(table, c, name, c in names) for c in [*names, *extras]}
            if MASK in table.column_names:
                mask = _column(table, MASK, name, True)
                columns = {c: column.under(mask) for c, column in columns.items()}
            splits[ours] = columns
    return Source(splits, card)


@contextmanager
def _reading(where: Path | str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"Cannot read {where} ({one_line(error.__cause__ or error)}).") from error


def _match_splits(stored: list[str], held_out: Chosen) -> dict[str, str]:
    """Our name for each stored split that is used. One that is left out is cut from `train`."""
    found = {ours: next((n for n in names if n in stored), None) for ours, names in SPLITS.items()}
    found |= {ours: name for ours, name in zip(("valid", "test"), held_out, strict=True) if name}
    others = [name for name in stored if name not in found.values()]
    for ours, name in found.items():
        if name and name not in stored:
            raise unknown("split", name, stored)
        require(
            bool(name or not others),
            f"Which split is for task.{ours}_split? There is {', '.join(others)}; or say train.",
        )
    require(
        found["valid"] != found["test"] or found["test"] in (None, "train"),
        "valid_split and test_split must differ.",
    )
    return {
        ours: name for ours, name in found.items() if name and (name != "train" or ours == "train")
    }


def _load(where: Path | str, subset: str | None, scratch: str) -> Any:
    import datasets

    if isinstance(where, str):
        return datasets.load_dataset(where, subset)
    if where.is_file():
        require(where.stat().st_size > 0, f"{where} is empty.")
        require(subset is None, f"subset={subset} is for folders and the Hub, not for one file.")
        if not (reader := READERS.get(file_type(where))):
            raise InputError(f"{where} is not Parquet (.parquet) or JSON Lines (.jsonl).")
        # Not load_dataset("json"), which reports each use to a server.
        read = getattr(datasets.Dataset, reader)
        return {"train": read(glob.escape(str(where)), cache_dir=scratch)}
    if any((where / marker).exists() for marker in ("dataset_dict.json", "state.json")):
        saved = datasets.load_from_disk(str(where))
        return saved if isinstance(saved, dict) else {"train": saved}
    return datasets.load_dataset(str(where), subset, cache_dir=scratch)


def _card(where: Path | str) -> dict[str, Any]:
    from huggingface_hub import metadata_load

    if isinstance(where, str) or not (where / CARD).is_file():
        return {}
    card: dict[str, Any] = (metadata_load(where / CARD) or {}).get(CARD_KEY, {})
    require(
        card.get("format", 0) <= CARD_FORMAT,
        f"{where} was exported in format {card.get('format')} and this release reads up to "
        f"{CARD_FORMAT}. Upgrade zoology-bench.",
    )
    return card


def _column(table: Any, name: str, split: str, is_tokens: bool) -> Column:
    import pyarrow as pa
    import pyarrow.compute as pc

    if name not in table.column_names:
        raise unknown(f"column in the {split} rows:", name, table.column_names)
    rows = table[name]
    if not is_tokens and pa.types.is_floating(rows.type):
        return Column(name, split, rows.to_numpy(), np.ones(len(rows), np.int64))
    kind = getattr(rows.type, "value_type", pa.string())
    require(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_null(kind),
        f"Column '{name}' must hold a list of token ids in every row, not {rows.type}.",
    )
    lengths = pc.list_value_length(rows).fill_null(0).to_numpy().astype(np.int64)
    values = pc.list_flatten(rows)
    values = values.cast(pa.float64()) if pa.types.is_null(kind) else values
    column = Column(name, split, values.to_numpy(), lengths)
    column.refuse_rows(rows.is_null().to_numpy(), "is missing")
    require(lengths.any(), f"Column '{name}' has no tokens in the {split} rows.")
    if column.values.dtype.kind != "i":  # a null reads as NaN
        whole = (np.round(column.values) == column.values) & (np.abs(column.values) < 2.0**62)
        column.refuse(~whole, "not a token id")
        return replace(column, values=column.values.astype(np.int64))
    return column


@contextmanager
def _quiet() -> Iterator[None]:
    import datasets

    level, bars = datasets.logging.get_verbosity(), datasets.is_progress_bar_enabled()
    datasets.logging.set_verbosity(datasets.logging.CRITICAL)
    datasets.disable_progress_bars()
    try:
        yield
    finally:
        datasets.logging.set_verbosity(level)
        if bars:
            datasets.enable_progress_bars()
