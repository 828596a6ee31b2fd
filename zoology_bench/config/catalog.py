"""The YAML files behind model=, task=, experiment=, logger= and slurm=: ours and the user's."""

import copy
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from zoology_bench.codegraph.importing import use_current_code
from zoology_bench.config import hydra_settings
from zoology_bench.config.nested import Config
from zoology_bench.errors import InputError, require, unknown

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the YAML and the leaderboard inside the package; a checkout has them beside it.
HOME = PACKAGE / "shipped" if (PACKAGE / "shipped").is_dir() else PACKAGE.parent
MOST_NODES = 200_000  # in one file
FOLDERS = {
    "model": "models",
    "task": "tasks",
    "experiment": "configs/experiment",
    "logger": "configs/logger",
    "slurm": "slurm",
}


@dataclass(frozen=True)
class Entry:
    """A file is read when it is first used."""

    group: str
    path: Path

    @property
    def description(self) -> str:
        """Its line in `list`."""
        return str(read_yaml(self.path).get("description") or "")

    @property
    def parents(self) -> list[tuple[str, str]]:
        """The group and name of each file under its `defaults`."""
        defaults, found = self.node.get("defaults"), []
        for item in defaults if isinstance(defaults, list) else []:
            for key, pick in (item if isinstance(item, dict) else {"": item}).items():
                for name in pick if isinstance(pick, list) else [pick]:
                    path = re.sub(r"@[^/]*|^(override|optional) +|\.ya?ml$", "", f"{key}/{name}")
                    *_, group, stem = path.split("/")
                    found.append((group if group in FOLDERS else self.group, stem))
        return found

    @cached_property
    def node(self) -> Config:
        """Its settings, with those that its file name implies."""
        node, name = read_yaml(self.path), self.path.stem
        node.pop("description", None)
        if settings := hydra_settings.stated_in(node):
            try:
                hydra_settings.workers(settings)
            except InputError as error:
                raise InputError(f"{self.path}: {error}") from error
            raise InputError(f"{self.path}: give {', '.join(settings)} on the command line.")
        implied = {  # never a parent's, through `defaults`
            "model": {"name": name, "family": "other"},
            "task": {"name": name},
            "experiment": {"sweep": name},
        }
        return implied.get(self.group, {}) | node


class Catalog:
    """Reading a user's folder also makes its Python files importable."""

    def __init__(self, config_dirs: Sequence[str | Path] = ()) -> None:
        self.config_dirs = [Path(folder).expanduser().resolve() for folder in config_dirs]
        self.groups: dict[str, dict[str, Entry]] = {group: {} for group in FOLDERS}
        for root in self.config_dirs:
            require(root.is_dir(), f"--config-dir {root} is not a folder.")
        use_current_code(self.config_dirs)
        for group, ours in FOLDERS.items():
            theirs = [r / f for r in self.config_dirs for f in (group, f"{group}s", ours)]
            for folder in dict.fromkeys([HOME / ours, *theirs]):
                for path in sorted(folder.glob("[!.]*")):
                    if path.suffix.lower() in (".yaml", ".yml"):
                        self._add(group, path)

    def entry(self, group: str, name: str) -> Entry:
        """The file behind `group=name`."""
        if name not in self.groups[group]:
            raise unknown(group, name, self.groups[group])
        return self.groups[group][name]

    def mentioned(self, text: str) -> list[Entry]:
        """The files whose names occur in `text` or, in turn, in their `defaults`."""
        found: list[Entry] = []
        entries = [entry for group in self.groups.values() for entry in group.values()]
        while new := [e for e in entries if e.path.stem in text and e not in found]:
            found += new
            text = " ".join(str(entry.node.get("defaults", "")) for entry in new)
        return found

    def require_no_loop(self, entry: Entry, heirs: tuple[Entry, ...] = ()) -> None:
        """Hydra would follow the `defaults` of a file that inherits from itself for ever."""
        names = " > ".join(heir.path.stem for heir in (*heirs, entry))
        require(entry not in heirs, f"{entry.path} inherits from itself in `defaults`: {names}.")
        for group, name in entry.parents:
            if parent := self.groups[group].get(name):
                self.require_no_loop(parent, (*heirs, entry))

    def _add(self, group: str, path: Path) -> None:
        if taken := self.groups[group].get(path.stem):
            raise InputError(
                f"{path}: the {group} name '{path.stem}' is taken by {taken.path}. Rename the file."
            )
        self.groups[group][path.stem] = Entry(group, path)


def read_yaml(path: Path) -> Config:
    """The file's settings, with interpolations left as they are."""
    try:
        node = copy.deepcopy(_parse(path, path.read_bytes()))
    except (yaml.YAMLError, OmegaConfBaseException, OSError, RecursionError) as error:
        raise InputError(f"{path} is not readable YAML: {' '.join(str(error).split())}") from error
    if not isinstance(node, dict):
        raise InputError(f"{path} must hold `key: value` settings, not a list.")
    return {str(key): value for key, value in node.items()}


@lru_cache(256)
def _parse(path: Path, content: bytes) -> object:
    file = io.BytesIO(content)  # bytes: YAML finds the encoding from the byte-order mark
    file.name = str(path)
    require(
        _is_small(yaml.compose(file, yaml.SafeLoader)),
        f"{path} refers to itself, or its aliases make more than {MOST_NODES:,} values.",
    )
    file.seek(0)
    return OmegaConf.to_container(OmegaConf.load(file))


def _is_small(root: yaml.Node | None) -> bool:
    """An alias counts as all that it stands for, so one that holds itself has no end."""
    pending = [root] if root else []
    for _ in range(MOST_NODES):
        if not pending:
            return True
        node = pending.pop()
        if isinstance(node, yaml.MappingNode):
            pending += [part for pair in node.value for part in pair]
        elif isinstance(node, yaml.SequenceNode):
            pending += node.value
        if len(pending) > MOST_NODES:
            break
    return False
