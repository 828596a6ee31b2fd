"""Where a user's data is, and its splits as Hugging Face `datasets` loads them."""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from zoology_bench.errors import InputError, one_line, require, unknown

# Our splits, and what they may be called. An export uses the first name.
SPLITS = {
    "train": ("train",),
    "valid": ("validation", "valid", "val", "dev", "eval"),
    "test": ("test",),
}
READERS = {"parquet": "from_parquet"} | dict.fromkeys(("jsonl", "ndjson", "json"), "from_json")
TEXT = ("txt", "text", "md", "rst")
USUAL_FOLDERS = ("runs", "results", "data", "models")  # meant even from the wrong directory
Chosen = tuple[str | None, str | None]  # the names of the validation and test splits, if given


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
        with reading(where):
            stored = _load(where, subset, scratch)
        stored = dict.fromkeys(["train"], *stored.values()) if len(stored) == 1 else stored
        if "train" not in stored:
            raise InputError(f"{where} has no train split, only: {', '.join(stored)}.")
        yield {ours: (n, stored[n]) for ours, n in _match_splits([*stored], held_out).items()}


@contextmanager
def reading(where: Path | str) -> Iterator[None]:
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
