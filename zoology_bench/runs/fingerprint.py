"""A run's identity: a hash of its settings, the code that they reach, and any data files.

Imports are followed from the training code and from each `_target_`, so editing one mixer
leaves the runs of the others valid.
"""

import ast
import hashlib
import json
import platform
import sysconfig
from collections.abc import Iterator
from functools import cache
from importlib import metadata
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

from zoology_bench.ops.backend import DISTRIBUTIONS, installed
from zoology_bench.runs.bind import locate
from zoology_bench.runs.schema import Config, without
from zoology_bench.runs.tasks import ENDS, build_task
from zoology_bench.tasks.base import Task

OURS = "zoology_bench"
ENTRY_POINT = "zoology_bench.runs.execute"
LIBRARIES = ("torch", "numpy", "lightning")  # identified by version, not by source


def run_fingerprint(config: Config) -> str:
    settings = {key: config[key] for key in ("task", "train", "trainer", "backend", "seed")}
    model = without(config["model"], "family")
    data = data_fingerprint(build_task(config["task"]))
    return digest([settings, model, code_fingerprint(config), data])


def code_fingerprint(config: Config) -> str:
    return _reached(_entry_points(config))[0]


def model_code_fingerprint(config: Config) -> str:
    """Without the task's code, so that it is the same on every task."""
    return _reached(frozenset(_targets(config["model"])))[0]


def own_files(config: Config) -> dict[str, Path]:
    """The user's modules that the run imports, other than installed ones."""
    return _reached(_entry_points(config))[1]


def _entry_points(config: Config) -> frozenset[str]:
    task = build_task(config["task"])
    ends = filter(None, (getattr(task, name, None) for name in ENDS))
    return frozenset([*_targets([config["model"], config["task"]]), *ends])


def data_fingerprint(task: Task) -> str | None:
    """Of the files that the task reads, if any."""
    content = getattr(task, "fingerprint", None)
    return digest(content) if content else None


@cache
def versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in LIBRARIES}
    libraries |= {name: _installed_version(name) for name in DISTRIBUTIONS if installed(name)}
    return libraries | {"python": platform.python_version()}


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def _targets(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if "_target_" in node:
            yield node["_target_"]
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _targets(child)


@cache
def _reached(targets: frozenset[str]) -> tuple[str, dict[str, Path]]:
    pending = [ENTRY_POINT, *(t for t in targets if not t.startswith(f"{OURS}."))]
    pending += [locate({"_target_": target}, target).__module__ for target in targets]
    packages = {name.split(".")[0] for name in pending}
    found = {name: version for name, version in versions().items() if name != "python"}
    own: dict[str, Path] = {}
    while pending:
        module = pending.pop()
        package = module.split(".")[0]
        if module in found or package in LIBRARIES:
            continue
        path = _source_file(module)
        found[module] = ""
        is_library = path and {"site-packages", "dist-packages"} & {*path.parts}
        if path and not is_library and path.is_relative_to(sysconfig.get_path("stdlib")):
            continue
        if is_library and package not in packages:
            found[module] = _installed_version(package)
        elif path:
            found[module], imports = _read(module, path)
            own |= {} if is_library or package == OURS else {module: path}
            # What else we import (Hydra, W&B) has no bearing on the numbers.
            pending += [name for name in imports if package != OURS or name.startswith(OURS)]
        if package != OURS and "." in module:
            pending.append(module.rpartition(".")[0])  # its package's __init__ runs too
    return digest({module: source for module, source in found.items() if source}), own


def _source_file(module: str) -> Path | None:
    """Found without importing. None for a name inside a module, or a module not installed."""
    package, *rest = module.split(".")
    if package == "__main__" or (spec := find_spec(package)) is None:
        return None
    if not rest:
        return Path(spec.origin) if spec.origin and spec.has_location else None
    stems = [Path(folder, *rest) for folder in spec.submodule_search_locations or []]
    files = (file for stem in stems for file in (stem / "__init__.py", stem.with_suffix(".py")))
    return next(filter(Path.is_file, files), None)


@cache  # a process keeps running the code that it first imported
def _read(module: str, path: Path) -> tuple[str, list[str]]:
    """A file's hash, and every name that it imports."""
    source = path.read_bytes().replace(b"\r\n", b"\n")
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    imports = []
    for node in ast.walk(ast.parse(source if path.suffix == ".py" else "")):
        if isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = resolve_name("." * node.level + (node.module or ""), package)
            imports += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return hashlib.sha256(source).hexdigest(), imports


@cache
def _installed_version(package: str) -> str:
    return ",".join(map(metadata.version, metadata.packages_distributions().get(package, [])))
