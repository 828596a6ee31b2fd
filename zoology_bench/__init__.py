"""Can this architecture recall what is in its context, at what size, and why?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from zoology_bench.analysis.results import load_results
    from zoology_bench.memories.continuous import retrieve
    from zoology_bench.runs.load import load_model, load_task

__all__ = ["load_model", "load_results", "load_task", "retrieve"]

# Imported on first use, so that a mixer or a task comes without Hydra or pandas.
_HOMES = {
    "load_model": "runs.load",
    "load_task": "runs.load",
    "load_results": "analysis.results",
    "retrieve": "memories.continuous",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
