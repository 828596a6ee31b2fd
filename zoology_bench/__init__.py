"""Can this architecture recall what is in its context, at what size, and why?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from zoology_bench.errors import InputError, RunFailed

if TYPE_CHECKING:
    from zoology_bench.api import Run, load_run, sweep, train
    from zoology_bench.config.load import load_model, load_task
    from zoology_bench.memories.continuous import retrieve
    from zoology_bench.records.results import load_curves, load_results

__all__ = [
    "InputError", "Run", "RunFailed", "load_curves", "load_model", "load_results", "load_run",
    "load_task", "retrieve", "sweep", "train",
]  # fmt: skip

# Imported on first use, so that a mixer or a task comes without Hydra or pandas.
_HOMES = {
    "api": ("Run", "load_run", "sweep", "train"),
    "config.load": ("load_model", "load_task"),
    "memories.continuous": ("retrieve",),
    "records.results": ("load_curves", "load_results"),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
