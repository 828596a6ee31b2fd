"""One file per task family. Tasks need numpy alone."""

from zoology_bench.tasks.base import IGNORE, Examples, Task
from zoology_bench.tasks.mixture import Mixture
from zoology_bench.tasks.mqar import MQAR

__all__ = ["IGNORE", "MQAR", "Examples", "Mixture", "Task"]
