"""Hydra's command-line grammar: `key=value` words to the values that each key takes."""

import os
from collections.abc import Sequence
from enum import Enum
from itertools import islice
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override, QuotedString
from hydra.errors import HydraException

from zoology_bench.config.catalog import Catalog
from zoology_bench.config.grid import MAX_RUNS, Axes
from zoology_bench.config.hydra_settings import is_hydras
from zoology_bench.errors import InputError, require

TEXT_KEYS = ("runs_dir", "sweep", "out")  # taken as typed: spaces, commas, accents and all
GRAMMAR = set("[]{}(),'\"")


class Deletion(Enum):
    """The value of a key that was given as `~key`."""

    DELETE = "~"


DELETE = Deletion.DELETE


def parse(words: Sequence[str], catalog: Catalog | None = None, *, hydra: bool = False) -> Axes:
    """A key need not exist yet, so `+` is optional: every setting is checked against its code.

    Hydra's own settings are refused, unless the caller says that it will see to them.
    """
    axes: Axes = {}
    for word in words:
        key, equals, text = word.lstrip("+~").partition("=")
        require(hydra or not is_hydras(key), f"{key} is for `train`, and does nothing here.")
        if word.startswith("~"):
            require(not equals, f"'{word}': to delete the setting, write ~{key} alone.")
            require(key not in ("model", "task"), f"'{word}': a run needs a {key}.")
            axes[key] = [DELETE]
        else:
            require(bool(key and equals), f"'{word}' is not a setting. Write key=value.")
            axes[key] = [text] if _is_plain_text(key, text) else _values(key, text, catalog)
    return axes


def _is_plain_text(key: str, text: str) -> bool:
    if key in TEXT_KEYS:
        return not text.startswith(("'", '"'))
    return bool(GRAMMAR & set(text)) and os.path.lexists(Path(text).expanduser())


def _values(key: str, text: str, catalog: Catalog | None) -> list[Any]:
    override = _parse(text)
    if override is None:
        require(
            not GRAMMAR & set(text), f"Cannot read {key}={text}. Check its brackets and quotes."
        )
        return [text]  # plain text that the grammar wants quoted, such as a path with accents
    if not override.is_sweep_override():
        return [override.value()]
    if isinstance(glob := override.value(), Glob):
        groups = (catalog or Catalog()).groups
        require(key in groups, f"glob() picks among files, and {key} is not one of them.")
        values: list[Any] = glob.filter(list(groups[key]))
    elif override.is_discrete_sweep():
        values = [*map(_unquoted, islice(override.sweep_iterator(), MAX_RUNS + 1))]
    else:
        raise InputError(f"{key}={text} is not a finite list. Use a,b,c or range().")
    require(bool(values), f"{key}={text} has no values.")
    return values


def _unquoted(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_unquoted, value)]
    if isinstance(value, dict):
        return {key: _unquoted(item) for key, item in value.items()}
    return value.text if isinstance(value, QuotedString) else value


def _parse(text: str) -> Override | None:
    try:
        return OverridesParser.create().parse_override(f"key={text}")
    except HydraException:
        return None
