"""What a mixer keeps outside its weights and buffers: counters, caches and random generators."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

STATELESS = ("zoology_bench.", "torch.")  # these packages' modules keep nothing of that kind
TORCHS_OWN = vars(nn.Module()).keys()


def foreign_attributes(model: nn.Module) -> Iterator[tuple[str, Any]]:
    """The dotted name and the value of each attribute of the modules that others wrote."""
    for path, module in model.named_modules():
        if not type(module).__module__.startswith(STATELESS):
            for name in sorted(vars(module).keys() - TORCHS_OWN):
                yield f"{path}.{name}", vars(module)[name]


def mixer_state(model: nn.Module) -> dict[str, Any]:
    """Those attributes that are numbers, tensors or generators. It loads weights-only."""
    state: dict[str, Any] = {}
    for name, value in foreign_attributes(model):
        if isinstance(value, torch.Generator):
            state[name] = {"torch": value.get_state()}
        elif isinstance(value, np.random.Generator):
            state[name] = {"numpy": value.bit_generator.state}
        elif isinstance(value, random.Random):
            state[name] = {"python": value.getstate()}
        elif _is_plain(value):
            state[name] = value
    return {name: value for name, value in state.items() if _is_storable(value)}


def load_mixer_state(model: nn.Module, state: dict[str, Any], device: torch.device) -> None:
    """The inverse of `mixer_state`. Tensors go to `device`."""
    modules = dict(model.named_modules())
    for dotted, value in state.items():
        path, _, name = dotted.rpartition(".")
        if path not in modules:
            continue
        own = vars(modules[path])
        match value, own.get(name):
            case {"torch": saved}, torch.Generator() as generator:
                generator.set_state(saved)
            case {"numpy": saved}, np.random.Generator() as generator:
                generator.bit_generator.state = saved
            case {"python": saved}, random.Random() as generator:
                generator.setstate(saved)
            case _ if _is_plain(value):
                own[name] = _to(value, device)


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


def _is_storable(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_storable, value.values()))
    return not isinstance(value, np.ndarray)


def _to(value: Any, device: torch.device) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(_to(item, device) for item in value)
    return value.to(device) if isinstance(value, Tensor) else value
