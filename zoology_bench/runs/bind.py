"""Settings are checked against the signature that will receive them: there is no other schema."""

import inspect
import math
from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Any, get_type_hints

from hydra.utils import get_object
from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from zoology_bench.errors import InputError, one_line, require, unknown

PLAIN = (bool, int, float, str, type(None))


def locate(settings: Any, where: str) -> Callable[..., Any]:
    """The class or function that `_target_` names."""
    require(
        isinstance(settings, dict) and isinstance(settings.get("_target_"), str),
        f"{where} needs a `_target_`: the import path of its class.",
    )
    try:
        target: Callable[..., Any] = get_object(settings["_target_"])
    except (ImportError, ValueError) as error:
        cause = one_line(error.__cause__ or error)
        raise InputError(f"{where}: cannot import {settings['_target_']} ({cause}).") from error
    require(callable(target), f"{where}: {settings['_target_']} is not a class or function.")
    return target


def named_parameters(target: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """What `target` takes by name. A class's **kwargs are taken to go to its parent."""
    named: dict[str, inspect.Parameter] = {}
    for owner in getattr(target, "__mro__", [target]):
        parameters = inspect.signature(owner).parameters.values()
        kinds = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
        named = {p.name: p for p in parameters if p.kind in kinds} | named
        if not any(p.kind is p.VAR_KEYWORD for p in parameters):
            break
    return named


def bind(
    target: Callable[..., Any], settings: Any, where: str, supplied: Collection[str] = ()
) -> dict[str, Any]:
    """Check names and types, and spell out the defaults, so that equal runs have equal configs.

    `supplied` names the arguments that the harness passes itself.
    """
    require(isinstance(settings, Mapping), f"{where} must hold settings, not {settings!r}.")
    prefix = f"{where}." if where else ""
    named = named_parameters(target)
    own = inspect.signature(target).parameters
    open_ended = any(p.kind is p.VAR_KEYWORD for p in own.values())
    for key in settings:
        require(
            key not in supplied, f"{prefix}{key} comes from the harness and cannot be set here."
        )
        if key not in named and not open_ended:
            raise unknown("setting", str(key), named.keys() - set(supplied), prefix)
    bound = {}
    for key, parameter in own.items():
        if key in settings or key in supplied or key not in named:
            continue
        require(parameter.default is not parameter.empty, f"{prefix}{key} has no value.")
        if type(parameter.default) in PLAIN:
            bound[key] = parameter.default
    for key, value in settings.items():
        bound[key] = _convert(target, key, value, prefix)
    return {key: bound[key] for key in [*named, *bound] if key in bound}


def _convert(target: Callable[..., Any], key: str, value: Any, prefix: str) -> Any:
    adapter = _adapter(target, key)
    if adapter is None or (isinstance(value, dict) and "_target_" in value):
        return value
    try:
        converted = adapter.validate_python(value)
    except ValidationError as error:
        problem = error.errors()[0]["msg"].replace("Input should", "must")
        raise InputError(f"{prefix}{key}={value!r}: {problem}.") from error
    require(
        isinstance(value, bool) <= isinstance(converted, bool),
        f"{prefix}{key}={value}: must be a number.",
    )
    require(
        not (isinstance(converted, float) and math.isnan(converted)),
        f"{prefix}{key}={value}: must be a number.",
    )
    return converted if type(converted) in PLAIN else value


@cache
def _adapter(target: Callable[..., Any], key: str) -> TypeAdapter[Any] | None:
    """None where the code states no type that can be checked."""
    function = target.__init__ if inspect.isclass(target) else target
    try:
        hint = get_type_hints(function, include_extras=True)[key]
        config = ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True)
        return TypeAdapter(hint, config=config)
    except (KeyError, NameError, TypeError, PydanticUserError):
        return None
