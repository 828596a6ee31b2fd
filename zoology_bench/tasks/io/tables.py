"""Stored rows, as Hugging Face `datasets` reads them: a file, a folder, or a name on the Hub."""

import glob
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from zoology_bench.errors import InputError, require
from zoology_bench.tasks.base import UNUSED
from zoology_bench.tasks.io.folders import assign_rows
from zoology_bench.tasks.io.sources import (
    JSON,
    TABLES,
    file_type,
    open_text,
    reading,
)
from zoology_bench.tasks.io.splits import (
    Assignment,
    Rule,
    assign_stored,
)

Problem = Callable[[Any], str | None]  # what is wrong with a row, if anything


@dataclass(frozen=True)
class Part:
    """The rows of one file, or of one stored split."""

    name: str
    rows: Any
    file: Path | None = None

    def place(self, index: int) -> str:
        """Where a user finds that row. Both count from 1."""
        if self.file and (found := next(islice(_json_lines(self.file), index, None), None)):
            return f"Line {found[0]} of {self.name}"
        return f"Row {index + 1} of {self.name}"


@contextmanager
def stored_splits(
    where: Path | str, subset: str | None, rule: Rule, problem: Problem
) -> Iterator[tuple[dict[str, list[Part]], Assignment]]:
    """The parts of each of our splits that is stored; and their names, with any left out.

    `problem` finds the line to blame, if reading JSON Lines or the body fails without naming one.
    """
    # datasets' own cache goes by a file's name and date, and can serve old content.
    with TemporaryDirectory() as scratch, _quiet():
        with reading(where):
            saved = _saved(where, subset)
            names = (
                assign_stored([*saved], rule, where)
                if saved
                else assign_rows(Path(where), subset, rule)
            )
        folder = Path(where).parent if Path(where).is_file() else Path(where)
        used = {split: files for split, files in names.items() if split != UNUSED}
        try:
            yield (
                {
                    split: [
                        Part(n, saved[n]) if saved else _read(folder, n, scratch) for n in files
                    ]
                    for split, files in used.items()
                },
                names,
            )
        except Unplaced:
            for name in (name for files in used.values() for name in files if not saved):
                _refuse_bad_line(folder, name, problem)
            raise


class Unplaced(InputError):
    """Something is wrong with the rows, and the library does not say with which."""


def _saved(where: Path | str, subset: str | None) -> dict[str, Any]:
    """The splits of a dataset that is not just files. Empty for one that is."""
    import datasets

    if isinstance(where, str):
        return dict(datasets.load_dataset(where, subset))
    if not any((where / marker).exists() for marker in ("dataset_dict.json", "state.json")):
        return {}
    saved = datasets.load_from_disk(str(where))
    return dict(saved) if isinstance(saved, dict) else {"train": saved}


def _read(folder: Path, name: str, scratch: str) -> Part:
    from datasets import Dataset

    file, kind = folder / name, file_type(name)
    require(kind in TABLES, f"{file} is not Parquet (.parquet) or JSON Lines (.jsonl).")
    require(file.stat().st_size > 0, f"{file} is empty.")
    # Not load_dataset("json"), which reports each use to a server.
    pattern = glob.escape(str(file))
    try:
        with reading(file):
            if kind == "arrow":
                rows = Dataset.from_file(str(file))
            elif kind == "parquet":
                rows = Dataset.from_parquet(pattern, cache_dir=scratch)
            elif kind in JSON:
                rows = Dataset.from_json(pattern, cache_dir=scratch)
            else:
                separator = "\t" if kind == "tsv" else ","
                rows = Dataset.from_csv(pattern, cache_dir=scratch, sep=separator, na_filter=False)
    except InputError as error:
        raise Unplaced(str(error)) from error
    return Part(name, rows, file)


def _json_lines(file: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, with their numbers. None, unless the file is JSON Lines."""
    if file_type(file) not in JSON:
        return
    with open_text(file, encoding="utf-8-sig", errors="replace") as text:
        lines = ((number, line) for number, line in enumerate(text, 1) if line.strip())
        for count, (number, line) in enumerate(lines):
            if count == 0 and file_type(file) == "json" and not line.strip().endswith("}"):
                return  # one JSON document
            yield number, line


def _refuse_bad_line(folder: Path, name: str, problem: Problem) -> None:
    with reading(folder / name):
        for number, line in _json_lines(folder / name):
            try:
                row = json.loads(line, parse_constant=_no_json, object_pairs_hook=_no_repeats)
            except json.JSONDecodeError as error:
                raise InputError(f"Line {number} of {name} is not JSON: {error.msg}.") from error
            require(isinstance(row, dict), f"Line {number} of {name} is not a JSON object.")
            if found := problem(row):
                raise InputError(f"Line {number} of {name}: {found}.")


def _no_json(word: str) -> None:
    """Python writes NaN and Infinity, and reads them. Arrow does not."""
    raise json.JSONDecodeError(f"it has {word}", word, 0)


def _no_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(row := dict(pairs)) < len(pairs):
        raise json.JSONDecodeError("it has a key twice", "", 0)
    return row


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
