"""Hydra's command-line grammar: `key=value` words to the values that each key takes."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override
from hydra.errors import HydraException

from zoology_bench.errors import InputError, require
from zoology_bench.runs.catalog import Catalog
from zoology_bench.runs.grid import MAX_RUNS

TEXT_KEYS = ("runs_dir", "sweep", "out")  # taken as typed: spaces, commas, accents and all
PATH_KEYS = ("task.path", "task.text", "task.tokenizer", "patterns")  # likewise, if they exist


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
        elif _is_plain_text(key, text):
            overrides.values[key] = [text]
        else:
            overrides.values[key] = _values(key, text, catalog)
    return overrides


def _is_plain_text(key: str, text: str) -> bool:
    if key in PATH_KEYS:
        return bool(text) and os.path.lexists(Path(text).expanduser())
    return key in TEXT_KEYS and not text.startswith(("'", '"'))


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
        values = [
            Override._convert_value(value)
            for value in islice(override.sweep_iterator(), MAX_RUNS + 1)
        ]
    else:
        raise InputError(f"{key}={text} is not a finite list. Use a,b,c or range().")
    require(bool(values), f"{key}={text} has no values.")
    return values


def _parse(text: str) -> Override | None:
    try:
        return OverridesParser.create().parse_override(f"key={text}")
    except HydraException:
        return None
