"""Where a user's data is, and which files it has."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from zoology_bench.errors import InputError, one_line, require

JSON = ("jsonl", "ndjson", "json")
TABLES = (*JSON, "parquet", "arrow", "csv", "tsv")
TEXT = ("txt", "text", "md", "rst")
COMPRESSED = re.compile(r"\.(gz|bz2|xz|zst|lz4)$")
CARD = "README.md"
USUAL_FOLDERS = ("runs", "results", "data", "models")  # meant even from the wrong directory


def locate(path: str) -> Path | str:
    """A file or folder, or else a name on the Hub."""
    if (local := Path(path).expanduser()).exists():
        return local.resolve()
    is_file = file_type(local) in (*TABLES, *TEXT)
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
    files = filter(Path.exists, [local, *(local / name for name in files_in(local))])
    return tuple((s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(Path.stat, files))


def file_type(path: Path | str) -> str:
    """Its suffix, before any that says how it is compressed."""
    return Path(COMPRESSED.sub("", Path(path).name.lower())).suffix[1:]


def open_text(path: Path, **options: str) -> IO[str]:
    """For reading, compressed or not."""
    import fsspec

    compression = fsspec.utils.infer_compression(path.name)
    return fsspec.filesystem("file").open(str(path), "rt", compression=compression, **options)


def files_in(folder: Path) -> list[str]:
    """The paths inside it, in order, but for hidden ones. Links to folders are followed."""
    names, seen = [], set()
    for root, folders, files in os.walk(folder, followlinks=True):
        if (real := Path(root).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        names += [Path(root, name).relative_to(folder) for name in files if name[0] != "."]
    return [name.as_posix() for name in sorted(names, key=lambda name: name.parts)]


@contextmanager
def reading(where: Path | str) -> Iterator[None]:
    """Any error in the body becomes one that names the source."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"Cannot read {where} ({one_line(error.__cause__ or error)}).") from error


def card_entry(folder: Path, key: str) -> Any:
    """What the header of the folder's README has under that key. Most READMEs have none."""
    from huggingface_hub import metadata_load

    if not (card := folder / CARD).is_file() or f"\n{key}:".encode() not in card.read_bytes():
        return None
    with reading(card):
        return (metadata_load(card) or {}).get(key)
