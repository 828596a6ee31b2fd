"""Hydra composes the YAML files; the settings of one run go on top."""

import copy
import pickle
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import cast

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException, MissingConfigException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from zoology_bench.config.catalog import FOLDERS, HOME, Catalog, read_yaml
from zoology_bench.config.nested import Config, assign, delete, without
from zoology_bench.config.overrides import DELETE
from zoology_bench.errors import InputError, unknown


class Composer:
    """Turns the settings of a run into its config, from the files of one catalog."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self._composed: dict[tuple[str, ...], Config] = {}

    def files(self, settings: Config) -> Config:
        """The YAML files that `settings` picks, alone. Hydra takes 0.1 s, so each pick is kept."""
        picks = {
            group: str(settings[group])
            for group in FOLDERS
            if settings.get(group) not in (None, DELETE)
        }
        if settings.get("logger", "") in (None, DELETE):
            picks["logger"] = "none"
        for group, name in picks.items():
            self.catalog.require_no_loop(self.catalog.entry(group, name))
        words = tuple(f"{group}='{name}'" for group, name in picks.items())
        if words not in self._composed:
            self._composed[words] = self._compose(words)
        return copy.deepcopy(self._composed[words])

    def merged(self, settings: Config, inherited: Config | None = None) -> Config:
        """The picked files, then what is inherited from another run, then the other settings."""
        config = self.files(settings)
        for key, value in copy.deepcopy(inherited or {}).items():
            config[key] = config[key] | value if key == "train" else value
        for key, value in without(settings, *FOLDERS).items():
            if value is DELETE:
                delete(config, key)
            else:
                assign(config, key, value)
        return config

    def config(self, settings: Config, inherited: Config | None = None) -> Config:
        """One run's config, as plain containers with every interpolation resolved."""
        config = without(self.merged(settings, inherited), "grid")
        try:
            node = OmegaConf.create(config)
            return cast(Config, OmegaConf.to_container(node, resolve=True, throw_on_missing=True))
        except OmegaConfBaseException as error:
            raise InputError(f"{error.full_key}: {str(error).splitlines()[0]}") from error
        except RecursionError as error:
            raise InputError("A ${...} in the settings refers to a part that holds it.") from error

    def _compose(self, words: tuple[str, ...]) -> Config:
        root = read_yaml(HOME / "configs/train.yaml")
        # Storing every file would take longer than composing.
        entries = self.catalog.mentioned(" ".join([*words, str(root["defaults"])]))
        files = [(entry.group, entry.path.stem, _self_last(entry.node)) for entry in entries]
        try:
            return _merge(words, pickle.dumps((root, files)))
        except MissingConfigException as error:
            group, _, name = str(error.missing_cfg_file).rpartition("/")
            known = self.catalog.groups.get(group, {})
            raise unknown(f"{group} under `defaults`:", name, known) from error
        except (HydraException, OmegaConfBaseException, ValueError) as error:
            cause = " ".join(str(error.__cause__ or error).split())
            raise InputError(f"Cannot merge {' '.join(words)}: {cause}") from error


@lru_cache(256)
def _merge(words: tuple[str, ...], pickled: bytes) -> Config:
    """Kept by the files' content, for a script that calls `train` in a loop."""
    root, files = pickle.loads(pickled)
    with _own_hydra() as store:
        store.store("train", root)
        for group, name, node in files:
            store.store(name, node, group, "_global_" if group == "experiment" else None)
        return cast(Config, OmegaConf.to_container(hydra.compose("train", list(words))))


@contextmanager
def _own_hydra() -> Iterator[ConfigStore]:
    """Hydra is global. Borrow it, and hand it back as it was to a caller who also uses it."""
    state, store = GlobalHydra.instance(), ConfigStore.instance()
    outer, stored = state.hydra, store.repo
    state.clear()
    store.repo = {key: node for key, node in stored.items() if key not in FOLDERS}
    try:
        with warnings.catch_warnings(action="ignore"):  # 1.3 needs version_base; 1.4 warns of it
            ours = hydra.initialize(version_base="1.3", config_path=None, job_name="zoology-bench")
        with ours:
            yield store
    finally:
        GlobalHydra.instance().hydra, store.repo = outer, stored


def _self_last(node: Config) -> Config:
    defaults = node.get("defaults")
    if isinstance(defaults, list) and "_self_" not in defaults:
        return node | {"defaults": [*defaults, "_self_"]}
    return node
