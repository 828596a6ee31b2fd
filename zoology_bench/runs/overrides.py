"""Hydra's command-line grammar: `key=value` words to the values that each key takes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override
from hydra.errors import HydraException

from zoology_bench.errors import InputError, require
from zoology_bench.runs.catalog import Catalog

TEXT_KEYS = ("runs_dir", "sweep", "out")  # taken as typed: spaces, commas, accents and all


@dataclass
class Overrides:
    values: dict[str, list[Any]] = field(default_factory=dict)
    launcher: list[str] = field(default_factory=list)  # the words for Hydra itself


def parse(words: Sequence[str], catalog: Catalog) -> Overrides:
    """A key need not exist yet, so `+` is optional: every setting is checked against its code."""
    overrides = Overrides()
    for word in words:
        key, equals, text = word.lstrip("+").partition("=")
        require(
            not key.startswith("~"), f"'{word}': settings cannot be deleted; use {key[1:]}=null."
        )
        require(bool(key and equals), f"'{word}' is not a setting. Write key=value.")
        if key.startswith(("hydra.", "hydra/")):
            overrides.launcher.append(word)
        elif key in TEXT_KEYS and not text.startswith(("'", '"')):
            overrides.values[key] = [text]
        else:
            overrides.values[key] = _values(key, text, catalog)
    return overrides


def _values(key: str, text: str, catalog: Catalog) -> list[Any]:
    override = _parse(text)
    if override is None:
        require(
            not set(text) & set("[]{}(),'\""),
            f"Cannot read {key}={text}. Check its brackets and quotes.",
        )
        return [text]  # plain text that the grammar wants quoted, such as a path with accents
    if not override.is_sweep_override():
        return [override.value()]
    if isinstance(glob := override.value(), Glob):
        require(key in catalog.groups, f"glob() picks among files, and {key} is not one of them.")
        values: list[Any] = glob.filter(list(catalog.groups[key]))
    elif override.is_discrete_sweep():
        values = [Override._convert_value(value) for value in override.sweep_iterator()]
    else:
        raise InputError(f"{key}={text} is not a finite list. Use a,b,c or range().")
    require(bool(values), f"{key}={text} has no values.")
    return values


def _parse(text: str) -> Override | None:
    try:
        return OverridesParser.create().parse_override(f"key={text}")
    except HydraException:
        return None
