"""A user's text as documents: files, passages of one big file, or the rows of a dataset."""

import re
import unicodedata
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial
from lzma import LZMAError
from pathlib import Path
from typing import Any

from zoology_bench.errors import InputError, one_line, require, unknown
from zoology_bench.tasks.base import UNUSED
from zoology_bench.tasks.io.folders import is_table
from zoology_bench.tasks.io.sources import TABLES, TEXT, file_type, files_in, locate, open_text
from zoology_bench.tasks.io.splits import (
    Assignment,
    Rule,
    Way,
    assign_files,
    is_note,
    is_stray_split,
)
from zoology_bench.tasks.io.tables import Part, stored_splits

PASSAGE = 10_000  # characters
Reader = Callable[[], Iterator[str]]


@dataclass(frozen=True)
class Documents:
    """Where the text is, and how it is read. See docs/text.md."""

    path: str
    files: str | None = None
    encoding: str = "utf-8"
    separator: str | None = None
    passage: int | None = None
    column: str = "text"
    subset: str | None = None
    valid_split: str | None = None
    test_split: str | None = None
    splits: Way = "by_name"

    @contextmanager
    def open(self) -> Iterator[tuple[dict[str, Reader], Assignment]]:
        """A reader for each split that the source has, to call again and again; and its files."""
        where, rule = locate(self.path), Rule(self.splits, self.valid_split, self.test_split)
        if isinstance(where, Path) and (names := self._text_files(where)):
            require(not self.subset, "subset is for datasets, not for text files.")
            folder, files = (
                where.parent if where.is_file() else where,
                assign_files(names, rule, where),
            )
            used = {
                split: [folder / name for name in files[split]]
                for split in files
                if split != UNUSED
            }
            yield {split: partial(self._read, paths) for split, paths in used.items()}, files
            return
        for name in ("files", "separator", "passage"):
            require(not getattr(self, name), f"{name} is for text files, not for datasets.")
        with stored_splits(where, self.subset, rule, self._problem) as (parts, files):
            yield {split: partial(self._rows, parts[split]) for split in parts}, files

    def _text_files(self, where: Path) -> list[str]:
        """None, if it is for `datasets` to read."""
        if where.is_file():
            return [] if file_type(where) in TABLES else [where.name]
        names = files_in(where)
        if self.files:
            texts = [name for name in names if fnmatch(name.lower(), self.files.lower())]
            require(bool(texts), f"No file in {where} matches files={self.files}.")
            return texts
        texts = [name for name in names if file_type(name) in TEXT]
        if tables := [name for name in names if is_table(name)]:
            for text in (name for name in texts if not is_note(name)):
                raise InputError(
                    f"{where} has both {text} and {tables[0]}. Pick the text with "
                    "task.files='*.txt', or give the rows a folder of their own."
                )
            return []
        require(bool(texts), f"{where} has no .txt, .md or .rst file. Pick others with task.files.")
        for name in (n for n in names if is_stray_split(n) and file_type(n) not in TEXT):
            require(
                self.splits != "by_name",
                f"{where} has {name}, which is named after a split but not as text. Rename it, "
                "or pick the files with task.files.",
            )
        return texts

    def _read(self, files: list[Path]) -> Iterator[str]:
        alone = len(files) == 1 and not self.separator
        passage = self.passage or (PASSAGE if alone else None)
        for path in files:
            yield from filter(None, map(_tidy, self._cut(self._lines(path), passage)))

    def _lines(self, path: Path) -> Iterator[str]:
        try:
            with open_text(path, encoding=self.encoding) as file:
                for line in iter(partial(file.readline, PASSAGE), ""):
                    require("\0" not in line, f"{path} is not {self.encoding} text: it has a NUL.")
                    yield unicodedata.normalize("NFC", line.removeprefix("\ufeff"))
        except UnicodeError as error:
            raise InputError(
                f"{path} is not {self.encoding} text. Save it as UTF-8, or name its "
                "task.encoding, such as utf-16 or cp1252."
            ) from error
        except (OSError, EOFError, zlib.error, LookupError, ValueError, LZMAError) as error:
            raise InputError(f"Cannot read {path} ({one_line(error)}).") from error

    def _cut(self, lines: Iterator[str], passage: int | None) -> Iterator[str]:
        """A line's own hash says if a passage ends there, so repeated text is cut alike."""
        kept: list[str] = []
        for line in lines:
            words = line.strip()
            ends = words == self.separator
            kept += [] if ends else [line]
            if ends or (passage and zlib.crc32(words.encode()) % passage < len(words)):
                yield "".join(kept)
                kept.clear()
        yield "".join(kept)

    def _rows(self, parts: list[Part]) -> Iterator[str]:
        for part in parts:
            if self.column not in part.rows.column_names:
                raise unknown(f"column in {part.name}:", self.column, part.rows.column_names)
            batches = part.rows.select_columns(self.column).iter(100)
            for index, text in enumerate(text for batch in batches for text in batch[self.column]):
                if not isinstance(text, str | None):
                    raise InputError(f"{part.place(index)}: '{self.column}' must hold text.")
                if text is None and any(part.rows[index].values()):  # a wholly empty row is skipped
                    raise InputError(f"{part.place(index)}: '{self.column}' is missing.")
                text = re.sub(r"\r\n?", "\n", unicodedata.normalize("NFC", text or ""))
                yield from filter(None, [_tidy(text)])

    def _problem(self, row: dict[str, Any]) -> str | None:
        return (
            None
            if isinstance(row.get(self.column), str | None)
            else f"'{self.column}' must hold text"
        )


def _tidy(text: str) -> str:
    text = text.rstrip().lstrip("\n")
    return text and f"{text}\n"
