"""A user's text as documents: files, passages of one big file, or the rows of a dataset."""

import gzip
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any

from zoology_bench.errors import InputError, one_line, require, unknown
from zoology_bench.tasks.io.sources import READERS, SPLITS, TEXT, file_type, locate, stored_splits
from zoology_bench.tasks.io.storage import CARD

TABLES = (*READERS, "arrow", "csv", "tsv")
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

    @contextmanager
    def open(self) -> Iterator[dict[str, Reader]]:
        """A reader for each split that the source has. It can be called again and again."""
        where = locate(self.path)
        if isinstance(where, Path) and (files := self._text_files(where)):
            for name in ("subset", "valid_split", "test_split"):
                require(not getattr(self, name), f"{name} is for datasets, not for text files.")
            yield {name: partial(self._read, part) for name, part in _by_name(where, files).items()}
            return
        for name in ("files", "separator", "passage"):
            require(not getattr(self, name), f"{name} is for text files, not for datasets.")
        with stored_splits(where, self.subset, (self.valid_split, self.test_split)) as splits:
            yield {ours: partial(self._rows, *stored) for ours, stored in splits.items()}

    def _text_files(self, where: Path) -> list[Path]:
        """None, if it is for `datasets` to read."""
        if where.is_file():
            return [] if file_type(where) in TABLES else [where]
        names = {path: path.relative_to(where) for path in where.rglob("*") if path.is_file()}
        shown = [path for path, name in names.items() if "/." not in f"/{name.as_posix()}"]
        shown.sort(key=lambda path: names[path].parts)
        if self.files:
            texts = [p for p in shown if fnmatch(names[p].as_posix().lower(), self.files.lower())]
            require(bool(texts), f"No file in {where} matches files={self.files}.")
            return texts
        texts = [path for path in shown if file_type(path) in TEXT]
        if tables := [path for path in shown if file_type(path) in TABLES]:
            for text in (path for path in texts if path.name != CARD):
                raise InputError(
                    f"{where} has both {names[text]} and {names[tables[0]]}. Pick the text with "
                    "task.files='*.txt', or give the rows a folder of their own."
                )
            return []
        require(bool(texts), f"{where} has no .txt, .md or .rst file. Pick others with task.files.")
        return texts

    def _read(self, files: list[Path]) -> Iterator[str]:
        alone = len(files) == 1 and not self.separator
        passage = self.passage or (PASSAGE if alone else None)
        for path in files:
            yield from filter(None, map(_tidy, self._cut(self._lines(path), passage)))

    def _lines(self, path: Path) -> Iterator[str]:
        opener = gzip.open if path.suffix.lower() == ".gz" else open
        try:
            with opener(path, "rt", encoding=self.encoding) as file:
                for line in iter(partial(file.readline, PASSAGE), ""):
                    require("\0" not in line, f"{path} is not {self.encoding} text: it has a NUL.")
                    yield unicodedata.normalize("NFC", line.removeprefix("\ufeff"))
        except UnicodeError as error:
            raise InputError(
                f"{path} is not {self.encoding} text. Save it as UTF-8, or name its "
                "task.encoding, such as utf-16 or cp1252."
            ) from error
        except (OSError, EOFError, zlib.error, LookupError) as error:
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

    def _rows(self, split: str, rows: Any) -> Iterator[str]:
        if self.column not in rows.column_names:
            raise unknown(f"column in the {split} rows:", self.column, rows.column_names)
        batches = rows.select_columns(self.column).iter(100)
        for index, text in enumerate(text for batch in batches for text in batch[self.column]):
            require(isinstance(text, str | None), f"Column '{self.column}' must hold text.")
            if text is None and any(rows[index].values()):  # a wholly empty row is skipped
                raise InputError(f"Row {index + 1} of {split}: '{self.column}' is missing.")
            text = re.sub(r"\r\n?", "\n", unicodedata.normalize("NFC", text or ""))
            yield from filter(None, [_tidy(text)])


def _tidy(text: str) -> str:
    text = text.rstrip().lstrip("\n")
    return text and f"{text}\n"


def _by_name(folder: Path, files: list[Path]) -> dict[str, list[Path]]:
    """The splits are given if every file names one, as wiki.train.txt and test/a.txt do."""
    splits: dict[str, list[Path]] = {}
    for path in files:
        words = {*re.findall("[a-z]+", path.relative_to(folder).as_posix().lower())}
        named = [ours for ours, names in SPLITS.items() if words & {*names}]
        if len(named) != 1:
            return {"train": files}
        splits.setdefault(named[0], []).append(path)
    return splits if "train" in splits else {"train": files}
