"""Which code runs an op: PyTorch, or its authors' GPU kernel. Parameters are the same for both."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, wraps
from importlib.util import find_spec
from typing import Any, Literal

import torch
from torch import Tensor

from zoology_bench.errors import require

Backend = Literal["auto", "torch", "kernels", "compiled"]
DISTRIBUTIONS = {"fla": "fla-core", "mamba_ssm": "mamba-ssm"}


@dataclass(frozen=True)
class Kernel:
    """`call` and `takes` have the op's arguments. What a kernel does not take, PyTorch does."""

    package: str
    call: Callable[..., Tensor]
    takes: Callable[..., bool]


@dataclass
class Choice:
    backend: Backend = "auto"
    used: set[str] = field(default_factory=set)

    def describe(self) -> str:
        if self.backend == "compiled":
            return self.backend
        return "+".join(sorted(self.used)) or "torch"


_choices = [Choice()]


@contextmanager
def use_backend(backend: Backend) -> Iterator[Choice]:
    """`auto` uses the kernels that are installed; `kernels` insists on them.

    `compiled` is `torch`, with the training step under `torch.compile`.
    """
    _choices.append(Choice(backend))
    try:
        yield _choices[-1]
    finally:
        _choices.pop()


def current_backend() -> Backend:
    return _choices[-1].backend


def accelerated[**P](kernel: Kernel) -> Callable[[Callable[P, Tensor]], Callable[P, Tensor]]:
    def decorate(op: Callable[P, Tensor]) -> Callable[P, Tensor]:
        @wraps(op)
        def choose(*args: Any, **kwargs: Any) -> Tensor:
            if torch.compiler.is_compiling():
                return op(*args, **kwargs)
            choice, name = _choices[-1], DISTRIBUTIONS[kernel.package]
            require(
                choice.backend != "kernels" or installed(kernel.package),
                f"backend=kernels needs {name}, which is not installed. See docs/gpu.md.",
            )
            wanted = choice.backend in ("auto", "kernels") and on_gpu(args[0])
            if wanted and installed(kernel.package) and kernel.takes(*args, **kwargs):
                choice.used.add(name)
                os.environ.setdefault("TRITON_F32_DEFAULT", "ieee")  # or float32 would mean TF32
                return kernel.call(*args, **kwargs)
            choice.used.add("torch")
            with use_backend("torch"):  # an op may be built on another
                return op(*args, **kwargs)

        return choose

    return decorate


def on_gpu(x: Tensor) -> bool:
    return x.is_cuda


@cache
def installed(package: str) -> bool:
    return find_spec(package) is not None
