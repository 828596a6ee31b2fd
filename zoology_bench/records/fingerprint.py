"""A run's identity: a hash of its settings, the code that they reach, and any files it reads."""

import hashlib
import json
import platform
from collections import defaultdict
from functools import cache
from importlib import metadata
from pathlib import Path

from zoology_bench.codegraph.reach import LIBRARIES, OURS, Reach, reach
from zoology_bench.config.build import build_task
from zoology_bench.config.nested import Config, targets, without
from zoology_bench.config.signatures import locate
from zoology_bench.config.upgrades import current_path
from zoology_bench.ops.backend import DISTRIBUTIONS, installed
from zoology_bench.records.folder import RunFolder
from zoology_bench.tasks.base import Task

# All of our own code that bears on a run's numbers is reached from these and from its `_target_`s.
HARNESS = (
    "zoology_bench.runs.training.Training",
    "zoology_bench.runs.tuning.tune",
    "zoology_bench.records.columns.add_results",
)


def run_fingerprint(config: Config) -> str:
    """Runs with the same one are the same run."""
    data = data_fingerprint(build_task(config["task"]))
    start = None
    if config["init_from"]:
        parent = RunFolder(Path(config["init_from"]))
        weights = hashlib.sha256(parent.checkpoint.read_bytes()).hexdigest()
        start = parent.finished_result().fingerprint, weights
    return digest(
        [settings_fingerprint(config), code_fingerprint(config), data, start, config["built"]]
    )


def settings_fingerprint(config: Config) -> str:
    """Of the settings that can change the numbers."""
    settings = {key: config[key] for key in ("task", "train", "trainer", "backend", "seed")}
    return digest([settings, without(config["model"], "family"), bool(config["init_from"])])


def code_fingerprint(config: Config) -> str:
    """Of all the code that the run reaches."""
    return digest(code_parts(config))


def model_code_fingerprint(config: Config) -> str:
    """Without the task's code, so that it is the same on every task."""
    return digest(_parts(_reach(targets(config["model"]))))


def data_fingerprint(task: Task) -> str | None:
    """Of the files that the task reads, if any."""
    return digest(task.fingerprint) if task.fingerprint else None


def code_parts(config: Config) -> dict[str, str]:
    """A hash for each of the user's definitions and each of our modules; and library versions."""
    return _parts(reached_by(config))


def reached_by(config: Config) -> Reach:
    """The code that the run reaches."""
    task = build_task(config["task"])
    named = targets([config[key] for key in ("model", "task", "train", "trainer")])
    return _reach(named | {current_path(path) for path in (task.input_layer, task.head) if path})


@cache
def versions() -> dict[str, str]:
    """Of Python, and of the libraries that do the arithmetic."""
    kernels = {name: package for name, package in DISTRIBUTIONS.items() if installed(name)}
    packages = {name: name for name in LIBRARIES} | kernels
    found = {name: metadata.version(package) for name, package in packages.items()}
    return found | {"python": platform.python_version()}


def digest(value: object) -> str:
    """Twelve hex digits for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def _reach(named: set[str]) -> Reach:
    # A package may hand out its classes lazily, so that only the class knows its own module.
    homes = {path: locate({"_target_": path}, path) for path in named}
    defined = {f"{x.__module__}.{x.__qualname__}" for x in homes.values() if hasattr(x, "__name__")}
    return reach(frozenset([*HARNESS, *named, *defined]))


def _parts(found: Reach) -> dict[str, str]:
    parts, ours = without(versions(), "python"), defaultdict[str, Config](dict)
    for part, content in found.parts.items():
        if part.startswith(f"{OURS}."):
            ours[part.partition(":")[0]][part] = content
        else:
            parts[part] = content
    return parts | {module: digest(contents) for module, contents in ours.items()}
