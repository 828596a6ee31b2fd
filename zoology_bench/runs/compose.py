"""Hydra composes the YAML files; the settings of one run go on top."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, cast

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException, MissingConfigException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from zoology_bench.errors import InputError, require, unknown
from zoology_bench.runs.catalog import FOLDERS, HOME, Catalog, read_yaml

Config = dict[str, Any]


class Composer:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self._composed: dict[tuple[str, ...], Config] = {}

    def files(self, settings: Mapping[str, Any]) -> Config:
        """The files that `settings` picks, merged. Hydra takes 0.1 s, so each pick is kept."""
        picks = {
            group: "none" if settings[group] is None else str(settings[group])
            for group in FOLDERS
            if group in settings and (settings[group] is not None or group == "logger")
        }
        for group, name in picks.items():
            self.catalog.entry(group, name)
        words = tuple(f"{group}='{name}'" for group, name in picks.items())
        if words not in self._composed:
            self._composed[words] = self._compose(words)
        return copy.deepcopy(self._composed[words])

    def config(self, settings: Mapping[str, Any]) -> Config:
        """One run's config, as plain containers with every interpolation resolved."""
        config = self.files(settings)
        for key, value in settings.items():
            if key not in FOLDERS:
                assign(config, key, value)
        del config["grid"]
        try:
            node = OmegaConf.create(config)
            return cast(Config, OmegaConf.to_container(node, resolve=True, throw_on_missing=True))
        except OmegaConfBaseException as error:
            raise InputError(f"{error.full_key}: {str(error).splitlines()[0]}") from error

    def _compose(self, words: tuple[str, ...]) -> Config:
        with own_hydra() as store:
            store.store("train", root := read_yaml(HOME / "configs/train.yaml"))
            # Storing every file would take longer than composing.
            for entry in self.catalog.mentioned(" ".join([*words, str(root["defaults"])])):
                package = "_global_" if entry.group == "experiment" else None
                store.store(entry.path.stem, _self_last(entry.node), entry.group, package)
            try:
                return cast(Config, OmegaConf.to_container(hydra.compose("train", list(words))))
            except MissingConfigException as error:
                group, _, name = str(error.missing_cfg_file).rpartition("/")
                known = self.catalog.groups.get(group, {})
                raise unknown(f"{group} under `defaults`:", name, known) from error
            except (HydraException, OmegaConfBaseException, ValueError) as error:
                cause = " ".join(str(error.__cause__ or error).split())
                raise InputError(f"Cannot merge {' '.join(words)}: {cause}") from error


@contextmanager
def own_hydra() -> Iterator[ConfigStore]:
    """Hydra is global. Borrow it, and hand it back as it was to a caller who also uses it."""
    state, store = GlobalHydra.instance(), ConfigStore.instance()
    outer, stored = state.hydra, store.repo
    state.clear()
    store.repo = {key: node for key, node in stored.items() if key not in FOLDERS}
    try:
        with hydra.initialize(version_base="1.3", config_path=None, job_name="zoology-bench"):
            yield store
    finally:
        GlobalHydra.instance().hydra, store.repo = outer, stored


def assign(config: Config, key: str, value: Any) -> None:
    """Set a dotted key. As in Hydra, dicts merge and everything else replaces."""
    *parents, last = key.split(".")
    for parent in parents:
        config = config.setdefault(parent, {})
        require(isinstance(config, dict), f"Cannot set {key}: '{parent}' has no settings inside.")
    if isinstance(value, dict) and isinstance(config.get(last), dict):
        for inner, item in value.items():
            assign(config[last], str(inner), item)
    else:
        config[last] = copy.deepcopy(value)


def _self_last(node: Config) -> Config:
    defaults = node.get("defaults")
    if isinstance(defaults, list) and "_self_" not in defaults:
        return node | {"defaults": [*defaults, "_self_"]}
    return node
