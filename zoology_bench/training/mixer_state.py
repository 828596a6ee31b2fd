"""What a mixer keeps outside its weights and buffers: counters, caches and random generators."""

import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from enum import Enum
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from zoology_bench.errors import is_users_file

DEPTH = 3  # of dicts and objects within each other
STATELESS = ("zoology_bench.", "torch.")  # these packages' modules keep nothing of that kind
TORCHS_OWN = vars(nn.Module()).keys()
Move = Callable[[Tensor], Tensor]


def foreign_attributes(model: nn.Module) -> Iterator[tuple[str, Any]]:
    """The dotted name and the value of each attribute of the modules that others wrote."""
    for path, module in model.named_modules():
        if not type(module).__module__.startswith(STATELESS):
            for name in sorted(vars(module).keys() - TORCHS_OWN):
                yield f"{path}.{name}", vars(module)[name]


def mixer_state(model: nn.Module) -> dict[str, Any]:
    """Those attributes that are or hold numbers, tensors or generators. It loads weights-only."""
    return _packed_items(dict(foreign_attributes(model)), DEPTH)


def load_mixer_state(model: nn.Module, state: dict[str, Any], move: Move) -> None:
    """The inverse of `mixer_state`. `move` gives each tensor its device and type."""
    modules = dict(model.named_modules())
    for dotted, saved in state.items():
        path, _, name = dotted.rpartition(".")
        if path in modules:
            _restore(vars(modules[path]), name, saved, move)


def _packed_items(items: dict[Any, Any], depth: int) -> dict[Any, Any]:
    packed = {key: _packed(item, depth) for key, item in items.items() if type(key) in (str, int)}
    return {key: item for key, item in packed.items() if item is not None}


def _packed(value: Any, depth: int) -> Any:
    """None if there is nothing in it to keep."""
    match value:
        case torch.Generator():
            return {"torch": value.get_state()}
        case np.random.Generator() if isinstance(value.bit_generator, np.random.PCG64):
            return {"numpy": value.bit_generator.state}
        case random.Random():
            return {"python": value.getstate()}
        case np.ndarray() | np.generic() if value.dtype.kind in "biufc":
            return {"array": torch.from_numpy(np.array(value))}
    if depth and (inner := _packed_items(_items(value), depth - 1)):
        return {"items": inner}
    return value if _is_plain(value) else None


def _restore(holder: dict[Any, Any], key: Any, saved: Any, move: Move) -> None:
    match saved, holder.get(key):
        case {"torch": state}, torch.Generator() as generator:
            generator.set_state(state)
        case {"numpy": state}, np.random.Generator() as generator:
            generator.bit_generator.state = state
        case {"python": state}, random.Random() as generator:
            generator.setstate(state)
        case {"array": array}, _:
            holder[key] = array.cpu().numpy()[()]
        case {"items": items}, now:
            for name, item in items.items():
                _restore(_items(now), name, item, move)
        case _ if _is_plain(saved):
            holder[key] = _moved(saved, move)


def _items(value: Any) -> dict[Any, Any]:
    """Those of a dict, a namespace or an object of the user's own, such as a schedule."""
    if isinstance(value, dict):
        return value
    source = getattr(sys.modules.get(type(value).__module__), "__file__", None) or ""
    is_own = is_users_file(source) and not isinstance(value, nn.Module | Enum)
    return getattr(value, "__dict__", {}) if is_own or isinstance(value, SimpleNamespace) else {}


@contextmanager
def preserved(model: nn.Module) -> Iterator[None]:
    """The body runs on copies of the buffers and attributes, and leaves the model as it was."""
    originals = {module: dict(vars(module)) for module in model.modules()}
    memo: dict[int, Any] = {id(part): part for part in (*originals, *model.parameters())}
    try:
        with _CopyingAnyTensor():
            for module, attributes in originals.items():
                for name in {"_buffers", *attributes.keys() - TORCHS_OWN}:
                    vars(module)[name] = _copy(attributes[name], memo)
        yield
    finally:
        for module, attributes in originals.items():
            vars(module).clear()
            vars(module).update(attributes)


class _CopyingAnyTensor(TorchFunctionMode):
    """torch refuses to copy a tensor that is part of a graph."""

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.__deepcopy__:
            return args[0].clone()
        return func(*args, **kwargs or {})


def _copy(value: Any, memo: dict[int, Any]) -> Any:
    try:
        return deepcopy(value, memo)
    except Exception:  # an open file or a lock, say: every module then keeps the original
        memo[id(value)] = value
        return value


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple):
        return all(map(_is_plain, value))
    return type(value) in (bool, int, float) or (type(value) is Tensor and not value.requires_grad)


def _moved(value: Any, move: Move) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(_moved(item, move) for item in value)
    return move(value) if isinstance(value, Tensor) else value
