"""Causal depthwise convolution: y[t] = sum over lags j of kernel[j] * x[t - j].

x is (batch, length, channels) and kernel is (lags, channels).
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from zoology_bench.ops.precision import full_precision

# On a CPU the quadratic matrix product beats the FFT up to about this length.
TOEPLITZ_MAX_LENGTH = 128
SHIFT_MAX_LAGS = 8


def short_conv(x: Tensor, kernel: Tensor, bias: Tensor | None = None) -> Tensor:
    """For a fixed number of lags. A few are shifted multiply-adds, with no change of layout."""
    if len(kernel) > SHIFT_MAX_LAGS:
        y = long_conv(x, kernel)
        return y if bias is None else y + bias
    bias = None if bias is None else bias.to(x.dtype)
    return _ShortConv.apply(x, kernel[: x.shape[1]].to(x.dtype).contiguous(), bias)


def long_conv(x: Tensor, kernel: Tensor) -> Tensor:
    """For a kernel about as long as the sequence."""
    batch, length, channels = x.shape
    lags = F.pad(kernel.T, (0, length - len(kernel)))  # cut or padded to the length
    if length <= TOEPLITZ_MAX_LENGTH:
        toeplitz = F.pad(lags, (length - 1, 0)).unfold(1, length, 1).flip(1)  # [c, s, t]: lag t - s
        by_channel = _Transpose.apply(x.reshape(-1, channels)).view(channels, batch, length)
        y = by_channel @ toeplitz.to(x.dtype)
        return _Transpose.apply(y.view(channels, -1)).view(x.shape)
    return _fft_conv(x.mT, lags).mT.contiguous()


@full_precision
def _fft_conv(x: Tensor, lags: Tensor) -> Tensor:
    size = 2 * x.shape[-1]  # any shorter and the end would wrap round into the start
    spectrum = torch.fft.rfft(x, size) * torch.fft.rfft(lags, size)
    return torch.fft.irfft(spectrum, size)[..., : x.shape[-1]]


class _ShortConv(torch.autograd.Function):
    """Written out because autograd would pad a full-size gradient for every slice."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, kernel)
        y = x * kernel[0] if bias is None else torch.addcmul(bias, x, kernel[0])
        for lag in range(1, len(kernel)):
            y[:, lag:].addcmul_(x[:, :-lag], kernel[lag])
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        x, kernel = ctx.saved_tensors
        dx = dy * kernel[0]
        dkernel = [(dy * x).sum(0).sum(0)]
        for lag in range(1, len(kernel)):
            dx[:, :-lag].addcmul_(dy[:, lag:], kernel[lag])
            dkernel.append((dy[:, lag:] * x[:, :-lag]).sum(0).sum(0))
        return dx, torch.stack(dkernel), dy.sum(0).sum(0) if ctx.needs_input_grad[2] else None


class _Transpose(torch.autograd.Function):
    """A transpose that is contiguous in both directions; strided gradients slow the product."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor) -> Tensor:
        return matrix.T.contiguous()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return gradient.T.contiguous()
