"""Stored rows of token ids, as flat arrays."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zoology_bench.errors import InputError, require, unknown
from zoology_bench.tasks.examples import IGNORE
from zoology_bench.tasks.io.sources import card_entry, locate, reading, stamps
from zoology_bench.tasks.io.splits import SPLITS, Assignment, Rule
from zoology_bench.tasks.io.tables import Part, Unplaced, stored_splits

MASK = "attention_mask"
CARD_KEY, CARD_FORMAT = "zoology_bench", 1


@dataclass(frozen=True)
class Column:
    """Rows of unequal length, end to end."""

    name: str
    split: str
    values: NDArray[Any]
    lengths: NDArray[np.int64]
    parts: list[tuple[int, Part]]  # each with its number of rows, to name a bad one

    @property
    def starts(self) -> NDArray[np.int64]:
        return self.lengths.cumsum() - self.lengths

    def count(self, test: Callable[[NDArray[Any]], NDArray[np.bool_]]) -> NDArray[np.int64]:
        found = np.flatnonzero(test(self.values))
        return np.diff(np.searchsorted(found, self.lengths.cumsum()), prepend=0)

    def shifted(self) -> Column:
        values = np.roll(self.values.astype(np.int64), -1)
        values[self.lengths.cumsum()[self.lengths > 0] - 1] = IGNORE
        return replace(self, values=values)

    def under(self, mask: Column) -> Column:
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
        index = int(bad.argmax())
        for count, part in self.parts if bad.any() else []:
            if index < count:
                raise InputError(f"{part.place(index)}: '{self.name}' {problem}.")
            index -= count

    def refuse(self, bad: NDArray[np.bool_], why: str) -> None:
        if bad.any():
            value = self.values[bad.argmax()]
            self.refuse_rows(self.count(lambda _: bad) > 0, f"has {value}, which is {why}")


@dataclass(frozen=True)
class Source:
    splits: dict[str, dict[str, Column]]
    card: dict[str, Any]  # what `export` noted; empty for other data
    files: Assignment

    @cached_property
    def digest(self) -> str:
        state = hashlib.sha256(json.dumps(self.card, sort_keys=True, default=str).encode())
        for column in (column for split in self.splits.values() for column in split.values()):
            state.update(f"{column.split}.{column.name}".encode())
            for part in (column.lengths, column.values):
                state.update(part.astype(np.promote_types(part.dtype, np.int64), copy=False).data)
        return state.hexdigest()


def open_source(path: str, subset: str | None, names: tuple[str, ...], rule: Rule) -> Source:
    return _read(locate(path), subset, names, rule, stamps(path))


@lru_cache(maxsize=2)  # each run of a sweep builds its task several times
def _read(
    where: Path | str, subset: str | None, names: tuple[str, ...], rule: Rule, stamps: object
) -> Source:
    with reading(where):
        card, splits = _card(where), {}
    with stored_splits(where, subset, rule, partial(_problem, names)) as (stored, files):
        for split in (split for split in SPLITS if split in stored):
            pieces = [
                _columns(part, split, names, card.get("columns", [])) for part in stored[split]
            ]
            splits[split] = {name: _joined([piece[name] for piece in pieces]) for name in pieces[0]}
    return Source(splits, card, files)


def _columns(
    part: Part, split: str, names: tuple[str, ...], extras: list[str]
) -> dict[str, Column]:
    table = part.rows.with_format("arrow")[:]
    require(len(table) > 0, f"{part.name} has no rows.")
    column = partial(_column, table, split, replace(part, rows=None))
    extras = [name for name in extras if name in table.column_names]
    columns = {name: column(name, name in names) for name in [*names, *extras]}
    if MASK not in table.column_names:
        return columns
    mask = column(MASK, True)
    return {name: masked.under(mask) for name, masked in columns.items()}


def _joined(pieces: list[Column]) -> Column:
    if len(pieces) == 1:
        return pieces[0]
    return replace(
        pieces[0],
        values=np.concatenate([piece.values for piece in pieces]),
        lengths=np.concatenate([piece.lengths for piece in pieces]),
        parts=[part for piece in pieces for part in piece.parts],
    )


def _problem(names: tuple[str, ...], row: dict[str, Any]) -> str | None:
    for name in names:
        ids = row.get(name) or []
        if not (isinstance(ids, list) and all(map(_is_number, ids))):
            return f"'{name}' must hold a list of token ids"
    return None


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 2**63


def _card(where: Path | str) -> dict[str, Any]:
    if isinstance(where, str):
        return {}
    card: dict[str, Any] = card_entry(where, CARD_KEY) or {}
    require(
        card.get("format", 0) <= CARD_FORMAT,
        f"{where} was exported in format {card.get('format')} and this release reads up to "
        f"{CARD_FORMAT}. Upgrade zoology-bench.",
    )
    return card


def _column(table: Any, split: str, part: Part, name: str, is_tokens: bool) -> Column:
    import pyarrow as pa
    import pyarrow.compute as pc

    if name not in table.column_names:
        raise unknown(f"column in {part.name}:", name, table.column_names)
    rows, parts = table[name], [(len(table), part)]
    if not is_tokens and pa.types.is_floating(rows.type):
        return Column(name, split, rows.to_numpy(), np.ones(len(rows), np.int64), parts)
    kind = getattr(rows.type, "value_type", pa.string())
    if not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_null(kind)):
        raise Unplaced(
            f"Column '{name}' of {part.name} must hold a list of token ids, not {rows.type}."
        )
    lengths = pc.list_value_length(rows).fill_null(0).to_numpy().astype(np.int64)
    values = pc.list_flatten(rows)
    values = values.cast(pa.float64()) if pa.types.is_null(kind) else values
    column = Column(name, split, values.to_numpy(), lengths, parts)
    column.refuse_rows(rows.is_null().to_numpy(), "is missing")
    require(lengths.any(), f"Column '{name}' has no tokens in {part.name}.")
    if column.values.dtype.kind != "i":  # a null reads as NaN
        whole = (np.round(column.values) == column.values) & (np.abs(column.values) < 2.0**62)
        column.refuse(~whole, "not a token id")
        return replace(column, values=column.values.astype(np.int64))
    return column
