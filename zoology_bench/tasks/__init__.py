"""One file per task family. Tasks need no torch, and import Hugging Face's libraries when built."""

from zoology_bench.tasks.bags import Bags
from zoology_bench.tasks.base import Stage, Task
from zoology_bench.tasks.circuits import Majority, Parity
from zoology_bench.tasks.collision import FactCollision
from zoology_bench.tasks.dataset import Dataset
from zoology_bench.tasks.examples import IGNORE, Examples, Role
from zoology_bench.tasks.facts import Facts, Memorization
from zoology_bench.tasks.induction import Induction
from zoology_bench.tasks.ladder import MQARLadder
from zoology_bench.tasks.mad_copy import Compression, SelectiveCopy
from zoology_bench.tasks.mad_recall import FuzzyRecall, InContextRecall
from zoology_bench.tasks.mixture import Mixture
from zoology_bench.tasks.mqar import (
    MQAR,
    AbsentMQAR,
    CompositionalMQAR,
    ForgettingMQAR,
    MultiHop,
    StackedMQAR,
)
from zoology_bench.tasks.text import Text

__all__ = [
    "IGNORE", "MQAR", "AbsentMQAR", "Bags", "CompositionalMQAR", "Compression", "Dataset",
    "Examples", "FactCollision", "Facts", "ForgettingMQAR", "FuzzyRecall", "InContextRecall",
    "Induction", "MQARLadder", "Majority", "Memorization", "Mixture", "MultiHop", "Parity", "Role",
    "SelectiveCopy", "StackedMQAR", "Stage", "Task", "Text",
]  # fmt: skip
