"""Recurrences, solves and FFTs run in float32, whatever the precision around them."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
from torch import Tensor


def full_precision[**P](op: Callable[P, Tensor]) -> Callable[P, Tensor]:
    """The result has the type of the first argument."""

    def widen(x: Any) -> Any:
        return x.float() if isinstance(x, Tensor) and x.dtype in (torch.half, torch.bfloat16) else x

    @wraps(op)
    def precise(*args: Any, **kwargs: Any) -> Tensor:
        with torch.autocast(args[0].device.type, enabled=False):
            return op(*map(widen, args), **kwargs).to(args[0].dtype)

    return precise
