"""Seeing through decorators to the function whose arguments matter."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any


def parameters_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """By name. Its annotations may use names that only a type checker has imported."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters


def constructors(target: Callable[..., Any]) -> list[Callable[..., Any]]:
    """A function itself; or the `__init__` of a class, and those of its ancestors."""
    if not isinstance(target, type):
        return [inspect.unwrap(target)]
    own = (vars(ancestor).get("__init__") for ancestor in target.__mro__)
    return [unwrapped(function, "__init__") for function in own if function]


def unwrapped(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """The method called `name`, also behind a wrapper that does not use `functools.wraps`."""
    function = inspect.unwrap(getattr(function, "__func__", function))
    pending, seen = [function], set()
    while pending:
        if not inspect.isfunction(candidate := pending.pop()) or candidate in seen:
            continue
        seen.add(candidate)
        if _passes_all_on(candidate):
            pending += inspect.getclosurevars(candidate).nonlocals.values()
        elif candidate.__name__ == name:
            return candidate
    return function


def _passes_all_on(function: FunctionType) -> bool:
    both = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
    return function.__code__.co_flags & both == both
