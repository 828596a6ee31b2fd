"""The user's modules, kept in step with the files that a run's fingerprint is taken from.

In a notebook, files are edited between calls, and two folders may hold modules of one name.
"""

import importlib
import sys
import time
from collections.abc import Sequence
from importlib.machinery import PathFinder
from importlib.util import cache_from_source
from pathlib import Path

import psutil

from zoology_bench.codegraph.reach import forget_users_files, reach
from zoology_bench.codegraph.source import ON_IMPORT
from zoology_bench.errors import is_users_file

# psutil counts from the boot time, which Linux rounds down to a whole second.
_checked_at = min(psutil.Process().create_time() + 1, time.time())


def make_importable(folders: Sequence[str | Path]) -> None:
    """Adds those folders to the import path that are not on it yet."""
    sys.path[:0] = [str(folder) for folder in folders if str(folder) not in sys.path]


def use_current_code(folders: Sequence[str | Path]) -> None:
    """Puts the folders first, and forgets each module that importing would now give otherwise."""
    global _checked_at
    since, _checked_at = _checked_at, time.time()
    first = [str(folder) for folder in folders]
    sys.path[:] = [*first, *(entry for entry in sys.path if entry not in first)]
    importlib.invalidate_caches()
    forget_users_files()
    loaded = _users_modules()
    outdated = {name for name, file in loaded.items() if _is_outdated(name, file, since)}
    if outdated:
        stale = {_package(name) for name in loaded if outdated & {name, *_imported_by(name)}}
        for name in (name for name in loaded if _package(name) in stale):
            del sys.modules[name]
            # Python would trust it after an edit that kept the file's size and its second.
            Path(cache_from_source(loaded[name])).unlink(missing_ok=True)
        forget_users_files()


def _users_modules() -> dict[str, str]:
    files = {
        name: getattr(m, "__dict__", {}).get("__file__") for name, m in sys.modules.copy().items()
    }
    return {
        name: file
        for name, file in files.items()
        if isinstance(file, str) and not name.endswith("main__") and is_users_file(file)
    }


def _is_outdated(name: str, file: str, since: float) -> bool:
    status = Path(file).stat()
    found = PathFinder.find_spec(name) if "." not in name else None
    is_shadowed = bool(found and found.origin and not Path(found.origin).samefile(file))
    # A file that is moved into place keeps its old mtime, but not its ctime.
    return is_shadowed or max(status.st_mtime, status.st_ctime) > since


def _imported_by(name: str) -> set[str]:
    return set(reach(frozenset([f"{name}.{ON_IMPORT}"])).users_files)


def _package(name: str) -> str:
    return name.partition(".")[0]
