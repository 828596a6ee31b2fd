"""Settings are checked against the signature that will receive them: there is no other schema."""

import dis
import inspect
import math
from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Any, NamedTuple, get_type_hints

from hydra.errors import InstantiationException
from hydra.utils import get_object, instantiate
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


def construct(settings: Mapping[str, Any], where: str, **supplied: Any) -> Any:
    """Calls `_target_` with the settings, and with those of `supplied` that it names."""
    target = locate(settings, where)
    arguments = {key: supplied[key] for key in supplied.keys() & signature(target).named}
    try:
        for key, value in settings.items():
            nested = isinstance(value, dict | list) and value
            arguments[key] = instantiate(value, _convert_="all") if nested else value
        del arguments["_target_"]
        return target(**arguments)
    except Exception as error:
        cause = error.__cause__ if isinstance(error, InstantiationException) else error
        raise InputError(f"{where}: {one_line(cause or error)}") from error


class Signature(NamedTuple):
    """What a target takes by name, each with the function that declares it."""

    named: dict[str, tuple[inspect.Parameter, Callable[..., Any]]]
    open_ended: bool


@cache
def signature(target: Callable[..., Any]) -> Signature:
    """A class's **kwargs are taken to go to its parent. If they are never read, it has none."""
    chain = [vars(c)["__init__"] for c in getattr(target, "__mro__", []) if "__init__" in vars(c)]
    named: dict[str, tuple[inspect.Parameter, Callable[..., Any]]] = {}
    for function in map(inspect.unwrap, chain or [target]):
        parameters = [*inspect.signature(function).parameters.values()][bool(chain) :]
        by_name = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        named = {p.name: (p, function) for p in by_name} | named
        rest = [p.name for p in parameters if p.kind is p.VAR_KEYWORD]
        if not rest or not _reads(function, rest[0]):
            # At `object`, some class on the way took the settings for purposes of its own.
            return Signature(named, bool(named) and function is object.__init__)
    return Signature(named, True)


def _reads(function: Callable[..., Any], variable: str) -> bool:
    if not inspect.isfunction(function):
        return False
    arguments = (step.argval for step in dis.get_instructions(function))
    return any(variable in (name if isinstance(name, tuple) else [name]) for name in arguments)


def bind(
    target: Callable[..., Any], settings: Any, where: str, supplied: Collection[str] = ()
) -> dict[str, Any]:
    """Check names and types, and spell out the defaults, so that equal runs have equal configs.

    `supplied` names the arguments that the harness passes itself.
    """
    require(isinstance(settings, Mapping), f"{where} must hold settings, not {settings!r}.")
    prefix = f"{where}." if where else ""
    named, open_ended = signature(target)
    own = inspect.signature(target).parameters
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
    try:
        hint = get_type_hints(signature(target).named[key][1], include_extras=True)[key]
        config = ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True)
        return TypeAdapter(hint, config=config)
    except (KeyError, NameError, TypeError, PydanticUserError):
        return None
