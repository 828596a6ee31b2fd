"""Causal depthwise convolution: y[t] = sum over lags j of kernel[j] * x[t - j]."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from zoology_bench.ops.precision import full_precision

# On a CPU the quadratic matrix product beats the FFT up to about this length.
TOEPLITZ_MAX_LENGTH = 128
SHIFT_MAX_LAGS = 8


@full_precision
def short_conv(x: Tensor, kernel: Tensor, bias: Tensor | None = None) -> Tensor:
    """For a fixed number of lags. A few are shifted multiply-adds, with no change of layout.

    x and the output are (batch, length, channels), kernel (lags, channels), and bias (channels,).
    """
    if len(kernel) > SHIFT_MAX_LAGS:
        y = long_conv(x, kernel)
        return y if bias is None else y + bias
    return _ShortConv.apply(x.contiguous(), kernel[: x.shape[1]].contiguous(), bias)


def long_conv(x: Tensor, kernel: Tensor) -> Tensor:
    """For a kernel about as long as the sequence.

    x and the output are (batch, length, channels), kernel (lags, channels).
    """
    batch, length, channels = x.shape
    lags = F.pad(kernel.T, (0, length - len(kernel)))  # cut or padded to the length
    if length <= TOEPLITZ_MAX_LENGTH:
        toeplitz = F.pad(lags, (length - 1, 0)).unfold(1, length, 1).flip(1)  # [c, s, t]: lag t - s
        by_channel = _Transpose.apply(x.reshape(-1, channels)).view(channels, batch, length)
        y = by_channel @ toeplitz.to(x.dtype)
        return _Transpose.apply(y.view(channels, -1)).view(x.shape)
    return _fft_conv(x, lags.T)


@full_precision
def _fft_conv(x: Tensor, kernel: Tensor) -> Tensor:
    return _FFTConv.apply(x, kernel)


class _FFTConv(torch.autograd.Function):
    """Written out because autograd would take a complex transform of twice the size."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, kernel: Tensor) -> Tensor:
        X, K = _spectrum(x), _spectrum(kernel)
        ctx.save_for_backward(X, K)
        return _signal(X * K)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, Tensor]:
        (X, K), dY = ctx.saved_tensors, _spectrum(dy)
        return _signal(dY * K.conj()), _signal(dY.mul_(X.conj()).sum(0))


def _spectrum(x: Tensor) -> Tensor:
    return torch.fft.rfft(x.mT, 2 * x.shape[-2])  # any shorter, and the end would wrap round


def _signal(spectrum: Tensor) -> Tensor:
    return torch.fft.irfft(spectrum)[..., : spectrum.shape[-1] - 1].mT.contiguous()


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
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        x, kernel = ctx.saved_tensors
        dy = dy.contiguous()
        dx = dy * kernel[0]
        for lag in range(1, len(kernel)):
            dx[:, :-lag].addcmul_(dy[:, lag:], kernel[lag])
        dkernel = torch.stack([_correlation(dy, x, lag) for lag in range(len(kernel))])
        return dx, dkernel, dy.sum(0).sum(0) if ctx.needs_input_grad[2] else None


def _correlation(dy: Tensor, x: Tensor, lag: int) -> Tensor:
    """(dy[:, lag:] * x[:, :-lag]).sum((0, 1)), three times sooner: the product is never stored.

    The gradient of a layer norm's gain is that sum, with a weight per row. The weights drop the
    pairs that reach from one sequence into the one before.
    """
    batch, length, channels = x.shape
    inside = (torch.arange(length, device=x.device) >= lag).to(x.dtype).repeat(batch)[lag:, None]
    later, earlier = dy.view(-1, channels)[lag:], x.view(-1, channels)[: len(inside)]
    return torch.ops.aten.native_layer_norm_backward(
        later, earlier, [channels], 0 * inside, inside, earlier[0], None, [False, True, False]
    )[1]


class _Transpose(torch.autograd.Function):
    """A transpose that is contiguous in both directions; strided gradients slow the product."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor) -> Tensor:
        return matrix.T.contiguous()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return gradient.T.contiguous()
