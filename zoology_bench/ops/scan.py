"""Recurrences that go token by token, with the backward pass written out.

Autograd would keep, and later walk, several small tensors for every step.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from zoology_bench.ops import kernels
from zoology_bench.ops.backend import accelerated
from zoology_bench.ops.precision import full_precision


@accelerated(kernels.SELECTIVE_SCAN)
@full_precision
def selective_scan(u: Tensor, dt: Tensor, A: Tensor, B: Tensor, C: Tensor) -> Tensor:
    """h_t = exp(A dt_t) h_(t-1) + dt_t u_t B_t^T;  y_t = h_t C_t

    u and dt are (batch, length, channels), A (channels, state), B and C (batch, length, state).
    """
    by_time = (x.transpose(0, 1).contiguous()[:, :, None] for x in (u * dt, dt, B, C))
    return _SelectiveScan.apply(A.T.contiguous(), *by_time)[:, :, 0].transpose(0, 1)


@full_precision
def wkv(v: Tensor, k: Tensor, decay: Tensor, bonus: Tensor) -> Tensor:
    """The mean of v, weighted by exp(k_s - (t - 1 - s) decay) before t and exp(bonus + k_t) at t.

    v and k are (batch, length, channels); decay > 0 and bonus are (channels,).
    """
    with torch.no_grad():
        # The running maximum of the log weights. It cancels, so it needs no gradient.
        drift = torch.arange(k.shape[1], device=k.device)[:, None] * decay.double()
        top = ((k + drift).cummax(1).values - drift).to(k.dtype)
        top_before = F.pad(top, (0, 0, 1, -1), value=-torch.inf)
    kept, weight = (top_before - top - decay).exp(), (k - top).exp()
    sums = _DiagonalScan.apply(kept[:, :, None], torch.stack([weight * v, weight], 2))
    total, mass = F.pad(sums, (0, 0, 0, 0, 1, -1)).unbind(2)
    scale = torch.maximum(top_before, bonus + k).detach()
    past, now = (top_before - scale).exp(), (bonus + k - scale).exp()
    return (past * total + now * v) / (past * mass + now)


class _DiagonalScan(torch.autograd.Function):
    """h_t = a_t * h_(t-1) + b_t along axis 1 of 4. Its gradient is the same scan, backwards."""

    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> Tensor:
        h = b.clone()
        steps = h.unbind(1)
        for now, kept, before in zip(steps[1:], a.unbind(1)[1:], steps, strict=False):
            now.addcmul_(kept, before)
        ctx.save_for_backward(a, h)
        return h

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dh: Tensor) -> tuple[Tensor, Tensor]:
        a, h = ctx.saved_tensors
        db = dh.clone()
        steps = db.unbind(1)[::-1]
        for now, kept, after in zip(steps[1:], a.unbind(1)[::-1], steps, strict=False):
            now.addcmul_(kept, after)
        return F.pad(h, (0, 0, 0, 0, 1, -1)).mul_(db).sum_to_size(a.shape), db


class _SelectiveScan(torch.autograd.Function):
    """Sequences are (length, batch, 1, dim) and a state (batch, state, channels): one step's
    tensors are contiguous, and small enough to stay in cache."""

    @staticmethod
    def forward(ctx: Any, A: Tensor, x: Tensor, dt: Tensor, B: Tensor, C: Tensor) -> Tensor:
        y, states = torch.empty_like(x), x.new_empty(len(x) + 1, x.shape[1], *A.shape)
        h, decay = states.unbind(), torch.empty_like(states[0])
        h[0].zero_()
        A2 = A / math.log(2)  # exp2 takes half the time of exp
        for t, (x_t, dt_t, B_t, C_t, y_t) in enumerate(zip(x, dt, B.mT, C, y, strict=True)):
            torch.mul(dt_t, A2, out=decay).exp2_()
            torch.mul(decay, h[t], out=h[t + 1]).addcmul_(B_t, x_t)
            torch.bmm(C_t, h[t + 1], out=y_t)
        ctx.save_for_backward(A, x, dt, B, C, states)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, ...]:
        A, x, dt, B, C, states = ctx.saved_tensors
        dy, h = dy.contiguous(), states.unbind()
        dx, ddt, dB, dC = (torch.empty_like(like) for like in (x, dt, B, C))
        dh, dA, work = (torch.zeros_like(h[0]) for _ in range(3))
        ones, A2 = torch.ones_like(B[0]), A / math.log(2)
        for t in reversed(range(len(x))):
            dh.addcmul_(C[t].mT, dy[t])
            torch.bmm(dy[t], h[t + 1].mT, out=dC[t])
            torch.bmm(x[t], dh.mT, out=dB[t])
            torch.bmm(B[t], dh, out=dx[t])
            dh.mul_(torch.mul(dt[t], A2, out=work).exp2_())
            dlog_decay = torch.mul(dh, h[t], out=work)
            dA.addcmul_(dlog_decay, dt[t])
            torch.bmm(ones, dlog_decay.mul_(A), out=ddt[t])
        return dA.sum(0), dx, ddt, dB, dC
