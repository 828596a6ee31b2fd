"""The YAML files behind model=, task=, experiment=, logger= and slurm=: ours and the user's."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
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

    def _add(self, group: str, path: Path) -> None:
        if taken := self.groups[group].get(path.stem):
            raise InputError(
                f"{path}: the {group} name '{path.stem}' is taken by {taken.path}. Rename the file."
            )
        self.groups[group][path.stem] = Entry(group, path)


def read_yaml(path: Path) -> Config:
    """The file's settings, with interpolations left as they are."""
    try:
        with path.open("rb") as file:  # bytes: YAML finds the encoding from the byte-order mark
            node = OmegaConf.to_container(OmegaConf.load(file))
    except (yaml.YAMLError, OmegaConfBaseException, OSError) as error:
        raise InputError(f"{path} is not readable YAML: {' '.join(str(error).split())}") from error
    if not isinstance(node, dict):
        raise InputError(f"{path} must hold `key: value` settings, not a list.")
    return {str(key): value for key, value in node.items()}
