"""The code that some names reach: each definition that they use, in turn, and nothing else.

Definitions are hashed by their syntax trees, so comments, docstrings and layout do not count.
Where it is in doubt whether code matters, it counts.
"""

import hashlib
import re
import sys
import zlib
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from pathlib import Path

from zoology_bench.codegraph.source import ON_IMPORT, Source, parse_source, source_file
from zoology_bench.errors import is_users_file

OURS = "zoology_bench"
LIBRARIES = ("torch", "numpy", "lightning")  # known by their versions, even as a `_target_`
LOOKS_UP_NAMES = re.compile(r"globals\(|sys\.modules|subclass(es)?__|metaclass=|[^.\w]e(val|xec)\(")


@dataclass
class Reach:
    """`parts` has a hash for each definition, and a version for each installed library."""

    parts: dict[str, str] = field(default_factory=dict)
    users_files: dict[str, Path] = field(default_factory=dict)  # by module: all that get imported


@cache
def reach(roots: frozenset[str], whole_files: bool = False) -> Reach:
    """`roots` are dotted names. An installed package that holds one counts whole."""
    found, pending, seen = Reach(), list(roots), set()
    followed: set[str] = set()
    homes = {root.partition(".")[0] for root in roots} - {*LIBRARIES}
    while pending:
        if (dotted := pending.pop()) in seen:
            continue
        seen.add(dotted)
        package, (module, path, rest) = dotted.partition(".")[0], _split(dotted)
        is_users = package not in LIBRARIES and path is not None and is_users_file(str(path))
        if package != OURS and not is_users:
            if rest != [ON_IMPORT] and package not in sys.stdlib_module_names:
                found.parts[package] = _installed(package, by_content=package in homes)
            continue
        if path is None:
            continue
        source = _read(module, path)
        if is_users:  # importing a module runs it, and the packages that it is in
            found.users_files[module] = path
            pending += [f"{name}.{ON_IMPORT}" for name in (module, module.rpartition(".")[0])]
        is_known = bool(rest) and (rest[0] in source.code or rest[0] in source.imports)
        if not is_known or (whole_files and is_users):
            pending += [f"{module}.{name}" for name in (*source.code, *source.imports)]
        if not is_known:
            continue
        name, *attributes = rest
        followed.add(f"{module}.{name}")
        code = source.code.get(name, "") + "".join(sorted(source.imports.get(name, ())))
        if is_users and not whole_files and LOOKS_UP_NAMES.search(code):
            return reach(roots, whole_files=True)
        if code:
            found.parts[f"{module}:{name}"] = _hash(code)
        # `from .scan import scan` would lead back here for ever, if that module has no source.
        origins = (o for o in source.imports.get(name, ()) if not o.startswith(f"{module}.{name}."))
        further = [".".join([origin, *attributes]) for origin in origins]
        further += source.uses.get(name, ())
        # What else we import (Hydra, rich) has no bearing on the numbers.
        pending += [used for used in further if package != OURS or used.startswith(OURS)]
    for module, path in found.users_files.items():
        used = [entry for entry in _read(module, path).order if f"{module}.{entry[0]}" in followed]
        if len(used) > 1:
            found.parts[f"{module}:<order>"] = _hash(repr(used))
    return found


def forget_users_files() -> None:
    """For when they have been edited, and will be imported anew."""
    for cached in (reach, source_file, _read_users):
        cached.cache_clear()


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _split(dotted: str) -> tuple[str, Path | None, list[str]]:
    """The longest start of the name that is a module, that module's file, and the rest."""
    names = dotted.split(".")
    find = _find_ours if names[0] == OURS else source_file
    for end in range(len(names), 0, -1):
        if path := find(module := ".".join(names[:end])):
            return module, path, names[end:]
    return dotted, None, names[-1:]


def _read(module: str, path: Path) -> Source:
    return (_read_ours if module.partition(".")[0] == OURS else _read_users)(module, path)


# A process keeps running the code that it first imported, whatever becomes of the files.
_read_ours, _read_users = cache(parse_source), cache(parse_source)
_find_ours = cache(source_file)


_distributions = cache(metadata.packages_distributions)


@cache
def _installed(package: str, by_content: bool) -> str:
    """Its version. That of a user's own package may stay the same while its files change."""
    names = [package] if package in LIBRARIES else _distributions().get(package, [])
    version = ",".join(map(metadata.version, names))
    if not by_content or (path := source_file(package)) is None:
        return version
    files = sorted(path.parent.rglob("*.py")) if path.stem == "__init__" else [path]
    return f"{version} {_hash(repr([zlib.crc32(file.read_bytes()) for file in files]))}"
