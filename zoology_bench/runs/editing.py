"""In a notebook, files are edited between calls. The next run must use what they now hold."""

import importlib
import sys
import time
from importlib.util import cache_from_source
from pathlib import Path

import psutil

from zoology_bench.errors import is_users_file
from zoology_bench.records.reach import forget_users_files

_checked_at = psutil.Process().create_time()


def import_edited_files_anew() -> None:
    """Forgets each module that was edited, and those beside it, which may have imported it."""
    global _checked_at
    since, _checked_at = _checked_at, time.time()
    homes, edited = {}, set()
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and "__main__" not in name and is_users_file(file):
            path = Path(file)
            depth = name.count(".") + (path.stem == "__init__")
            homes[name] = path.parents[min(depth, len(path.parents) - 1)]
            if path.stat().st_mtime > since:
                edited.add(homes[name])
                # Python would trust it after an edit that kept the file's size and its second.
                Path(cache_from_source(file)).unlink(missing_ok=True)
    for name in (name for name, home in homes.items() if home in edited):
        del sys.modules[name]
    importlib.invalidate_caches()
    forget_users_files()
