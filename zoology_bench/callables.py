"""Seeing through decorators to the function whose arguments matter."""

import inspect
from collections.abc import Callable
from typing import Any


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


def _passes_all_on(function: Callable[..., Any]) -> bool:
    spec = inspect.getfullargspec(function)
    return bool(spec.varargs and spec.varkw)
