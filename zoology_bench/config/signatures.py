"""Settings are checked against the signature of the class that will receive them."""

import ast
import inspect
import logging
import math
from annotationlib import Format
from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Any, NamedTuple, get_type_hints

from hydra.errors import InstantiationException
from hydra.utils import get_object, instantiate
from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from zoology_bench.callables import constructors, parameters_of
from zoology_bench.config.nested import Config
from zoology_bench.config.upgrades import current_path
from zoology_bench.errors import FAILURES, InputError, one_line, require, unknown

PLAIN = (bool, int, float, str, type(None))

logging.getLogger("hydra.utils").addHandler(logging.NullHandler())  # it logs what it raises


def locate(settings: Any, where: str) -> Callable[..., Any]:
    """The class or function that `_target_` names."""
    require(
        isinstance(settings, dict) and isinstance(settings.get("_target_"), str),
        f"{where} needs a `_target_`: the import path of its class.",
    )
    require(
        not settings["_target_"].startswith("__main__."),
        f"{where}: {settings['_target_']} cannot be imported by a worker or a later session. Put "
        "it in a file of its own; in a notebook, with %%writefile.",
    )
    try:
        target: Callable[..., Any] = get_object(current_path(settings["_target_"]))
    except (ImportError, ValueError, SystemExit) as error:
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
            arguments[key] = instantiated(value)
        del arguments["_target_"]
        return target(**arguments)
    except FAILURES as error:
        raise InputError(f"{where}: {one_line(error)}") from error


def instantiated(value: Any) -> Any:
    """The value, with each `_target_` in it called by Hydra."""
    if not (isinstance(value, dict | list) and value):
        return value
    try:
        return instantiate(value, _convert_="all")
    except InstantiationException as error:
        cause: BaseException = error
        while cause.__cause__:  # Hydra wraps it in several errors of its own
            cause = cause.__cause__
        raise InputError(one_line(cause)) from error


class Signature(NamedTuple):
    """What a target takes by name, each with the function that declares it."""

    named: dict[str, tuple[inspect.Parameter, Callable[..., Any]]]
    open_ended: bool


@cache
def signature(target: Callable[..., Any]) -> Signature:
    """A class's **kwargs are taken to go to its parent. If they are never read, it has none."""
    chain = constructors(target)
    named: dict[str, tuple[inspect.Parameter, Callable[..., Any]]] = {}
    for function in chain:
        parameters = list(parameters_of(function).values())
        if isinstance(target, type) and parameters[0].kind is not inspect.Parameter.VAR_POSITIONAL:
            del parameters[0]  # self
        by_name = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        named = {p.name: (p, function) for p in by_name} | named
        rest = [p.name for p in parameters if p.kind is p.VAR_KEYWORD]
        if not rest or not _uses(function, rest[0]):
            # At `object`, some class on the way took the settings for purposes of its own.
            return Signature(named, function is object.__init__ and len(chain) > 2)
    return Signature(named, True)


def _uses(function: Callable[..., Any], variable: str) -> bool:
    """Whether the function's body names the variable. Without its source, we assume so."""
    if not inspect.isfunction(function):
        return False
    try:
        source = inspect.getsource(function)
    except OSError:
        return True
    tree = ast.parse(f"if True:\n{source}" if source[0].isspace() else source)
    return any(isinstance(node, ast.Name) and node.id == variable for node in ast.walk(tree))


def check_settings(
    target: Callable[..., Any], settings: Any, where: str, supplied: Collection[str] = ()
) -> Config:
    """Check names and types, and spell out the defaults, so that equal runs have equal configs.

    `supplied` names the arguments that the harness passes itself.
    """
    require(isinstance(settings, Mapping), f"{where} must hold settings, not {settings!r}.")
    prefix = f"{where}." if where else ""
    named, open_ended = signature(target)
    own = parameters_of(constructors(target)[0])
    for key in settings:
        require(
            key not in supplied, f"{prefix}{key} comes from the harness and cannot be set here."
        )
        if key not in named and not open_ended:
            raise unknown("setting", str(key), named.keys() - set(supplied), prefix)
    checked = {}
    for key, parameter in own.items():
        if key in settings or key in supplied or key not in named:
            continue
        require(parameter.default is not parameter.empty, f"{prefix}{key} has no value.")
        if type(parameter.default) in PLAIN:
            checked[key] = parameter.default
    for key, value in settings.items():
        checked[key] = _convert(target, key, value, prefix)
    return {key: checked[key] for key in [*named, *checked] if key in checked}


def _convert(target: Callable[..., Any], key: str, value: Any, prefix: str) -> Any:
    adapter = _adapter(target, key)
    if adapter is None or (isinstance(value, dict) and "_target_" in value):
        return value
    try:
        converted = adapter.validate_python(value)
    except ValidationError as error:
        problem = error.errors()[0]["msg"].replace("Input should", "must")
        raise InputError(f"{prefix}{key}={value!r}: {problem}.") from error
    bool_as_number = isinstance(value, bool) and not isinstance(converted, bool)
    if bool_as_number or (isinstance(converted, float) and math.isnan(converted)):
        raise InputError(f"{prefix}{key}={value}: must be a number.")
    return converted if type(converted) in PLAIN else value


@cache
def _adapter(target: Callable[..., Any], key: str) -> TypeAdapter[Any] | None:
    """None where the code states no type that can be checked."""
    try:
        _, function = signature(target).named[key]
        hint = get_type_hints(function, include_extras=True, format=Format.FORWARDREF)[key]
        config = ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True)
        adapter = TypeAdapter(hint, config=config)
    except KeyError, NameError, TypeError, PydanticUserError:
        return None
    return adapter if adapter.pydantic_complete else None
