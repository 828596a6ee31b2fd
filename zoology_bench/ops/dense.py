"""x W^T + b. On a CPU, large products go to oneDNN, which PyTorch ships beside its default MKL.

MKL leaves AVX-512 unused on AMD's CPUs, where oneDNN is over twice as fast. Both round as float32.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

WIDE_CPU = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)
LEAST_PRODUCTS = 2**22  # below this many multiply-adds, the call costs what it saves


def dense(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As `F.linear`."""
    if not _pays(x, weight):
        return F.linear(x, weight, bias)
    return _Dense.apply(x.reshape(-1, x.shape[-1]), weight, bias).view(*x.shape[:-1], -1)


def weight_gradient(dy: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    """dy^T x, for (rows, outputs) and (rows, inputs)."""
    if torch.is_grad_enabled() or not _pays(x, weight):  # oneDNN's has no gradient of its own
        return dy.T @ x
    return torch.mkldnn_linear_backward_weights(dy.to_mkldnn(), x.to_mkldnn(), weight, False)[0]


def _pays(x: Tensor, weight: Tensor) -> bool:
    return (
        WIDE_CPU
        and x.is_cpu
        and not (torch.compiler.is_compiling() or torch.is_autocast_enabled("cpu"))
        and x.dtype == weight.dtype == torch.float32
        and x.numel() * len(weight) >= LEAST_PRODUCTS
        and not torch._C._are_functorch_transforms_active()
    )


class _Dense(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        # With any other strides it falls back on a far slower loop.
        weight = weight if weight.T.is_contiguous() else weight.contiguous()
        bias = None if bias is None else bias.contiguous()
        return torch.ops.mkldnn._linear_pointwise(x.contiguous(), weight, bias, "none", [], "")

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), wanted = ctx.saved_tensors, ctx.needs_input_grad
        return (
            dense(dy, weight.T) if wanted[0] else None,
            weight_gradient(dy, x, weight) if wanted[1] else None,
            dy.sum(0) if wanted[2] else None,
        )
