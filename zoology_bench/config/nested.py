"""Settings as nested dicts, addressed by dotted keys such as `model.mixers.gla.n_heads`."""

import copy
from typing import Any

from zoology_bench.errors import require

Config = dict[str, Any]  # its keys are open: a user's mixer or task brings settings of its own


def assign(config: Config, key: str, value: Any) -> None:
    """Sets a dotted key. As in Hydra, dicts merge and everything else replaces."""
    *parents, last = key.split(".")
    for parent in parents:
        config = config.setdefault(parent, {})
        require(isinstance(config, dict), f"Cannot set {key}: '{parent}' has no settings inside.")
    old = config.get(last)
    if isinstance(value, dict) and isinstance(old, dict):
        for inner, item in value.items():
            assign(old, str(inner), item)
    elif isinstance(value, str) and isinstance(old, dict) and "_target_" in old:
        old["_target_"] = value  # as in train.optimizer=torch.optim.SGD
    else:
        config[last] = copy.deepcopy(value)


def delete(config: Config, key: str) -> None:
    """Removes a dotted key, which must exist."""
    node = config
    for part in key.split("."):
        require(isinstance(node, dict) and part in node, f"Cannot delete {key}: it is not set.")
        parent, node = node, node[part]
    del parent[part]


def without(config: Config, *keys: str) -> Config:
    """A shallow copy that lacks those keys."""
    return {key: value for key, value in config.items() if key not in keys}


def flatten(config: Config, prefix: str = "") -> Config:
    """Dotted keys, and lists as text, so that every setting fits a table's cell."""
    flat: Config = {}
    for key, value in config.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = ",".join(map(str, value)) if isinstance(value, list) else value
    return flat


def targets(node: Any) -> set[str]:
    """Every `_target_` at any depth."""
    if isinstance(node, dict):
        own = {node["_target_"]} if "_target_" in node else set()
        return own | targets(list(node.values()))
    return set().union(*map(targets, node)) if isinstance(node, list) else set()
