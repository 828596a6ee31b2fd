"""Scaling the last axis to unit length, in fewer passes over memory than autograd takes."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from zoology_bench.ops.precision import full_precision


@full_precision
def normalise(x: Tensor, eps: float, length: float = 1.0) -> Tensor:
    """length * x / sqrt(|x|^2 + eps), for x (..., dim) and over its last axis."""
    return _Normalise.apply(x, eps, length)


class _Normalise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, eps: float, length: float) -> Tensor:
        scale = length * (x.norm(dim=-1, keepdim=True).square() + eps).rsqrt()
        y, ctx.length = x * scale, length
        ctx.save_for_backward(y, scale)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, None, None]:
        y, scale = ctx.saved_tensors
        work = dy * y
        along = work.sum(-1, keepdim=True) / ctx.length**2
        return torch.addcmul(dy, y, along, value=-1, out=work).mul_(scale), None, None
