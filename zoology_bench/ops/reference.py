"""The slow twin of each fast op, written as a decoder: one token at a time, with a state.

Tests compare outputs and gradients with these, and state sizes with what `decode` carries.
"""

from collections.abc import Callable, Sequence
from itertools import cycle

import torch
import torch.nn.functional as F
from torch import Tensor

State = Sequence[Tensor]
Step = tuple[Tensor, State]


def decode(step: Callable[..., Step], state: State, *sequences: Tensor) -> Step:
    outputs = []
    for token in zip(*(x.unbind(1) for x in sequences), strict=True):
        output, state = step(*state, *token)
        outputs.append(output)
    return torch.stack(outputs, 1), state


def short_conv(x: Tensor, kernel: Tensor, bias: Tensor | None = None) -> Tensor:
    y = _convolve(x, kernel, keep=len(kernel) - 1)
    return y if bias is None else y + bias


def long_conv(x: Tensor, kernel: Tensor) -> Tensor:
    return _convolve(x, kernel, keep=x.shape[1])


def _convolve(x: Tensor, kernel: Tensor, keep: int) -> Tensor:
    def step(past: Tensor, x: Tensor) -> Step:
        seen = torch.cat([x[:, None], past], 1)  # newest first
        lags = min(seen.shape[1], len(kernel))
        return (seen[:, :lags] * kernel[:lags]).sum(1), [seen[:, :keep]]

    return decode(step, [x[:, :0]], x)[0]


def previous(x: Tensor) -> Tensor:
    return decode(lambda before, x: (before, [x]), [0 * x[:, 0]], x)[0]


def causal_attention(
    q: Tensor, k: Tensor, v: Tensor, at: None = None, dropout: float = 0.0
) -> Tensor:
    return window_attention(q, k, v, q.shape[1] + 1)[0]


def window_attention(q: Tensor, k: Tensor, v: Tensor, window: int) -> tuple[Tensor, Tensor]:
    def step(keys: Tensor, values: Tensor, q: Tensor, k: Tensor, v: Tensor) -> Step:
        keys, values = torch.cat([k[:, None], keys], 1), torch.cat([v[:, None], values], 1)
        scores = torch.einsum("bhd,bshd->bhs", q, keys) / q.shape[-1] ** 0.5
        mean = torch.einsum("bhs,bshd->bhd", scores.softmax(-1), values)
        output = torch.cat([mean, scores.logsumexp(-1, keepdim=True)], -1)
        return output, [keys[:, : window - 1], values[:, : window - 1]]

    outputs = decode(step, [k[:, :0], v[:, :0]], q, k, v)[0]
    return outputs[..., :-1], outputs[..., -1:]


def _empty(k: Tensor, v: Tensor) -> Tensor:
    return v.new_zeros(v.shape[0], v.shape[2], k.shape[-1], v.shape[-1])


def _outer(k: Tensor, v: Tensor) -> Tensor:
    return k[..., :, None] * v[..., None, :]


def _read(S: Tensor, q: Tensor) -> Tensor:
    return (q[..., None] * S).sum(-2)


def _decay(log_decay: Tensor | None, v: Tensor) -> Tensor:
    return torch.ones_like(v[..., :1]) if log_decay is None else log_decay.exp()


def decayed_linear_attention(
    q: Tensor, k: Tensor, v: Tensor, log_decay: Tensor | None = None
) -> Tensor:
    def step(S: Tensor, q: Tensor, k: Tensor, v: Tensor, a: Tensor) -> Step:
        S = a[..., None] * S + _outer(k, v)
        return _read(S, q), [S]

    return decode(step, [_empty(k, v)], q, k, v, _decay(log_decay, v))[0]


def delta_rule(
    q: Tensor, k: Tensor, v: Tensor, beta: Tensor, log_decay: Tensor | None = None
) -> Tensor:
    def step(S: Tensor, *token: Tensor) -> Step:
        q, k, v, beta, a = token
        S = a[..., None] * S
        S = S + _outer(k, beta * (v - _read(S, k)))
        return _read(S, q), [S]

    return decode(step, [_empty(k, v)], q, k, v, beta, _decay(log_decay, v))[0]


def generalized_delta_rule(
    r: Tensor, k: Tensor, v: Tensor, kappa: Tensor, rate: Tensor, log_w: Tensor
) -> Tensor:
    def step(S: Tensor, *token: Tensor) -> Step:
        r, k, v, kappa, rate, w = token
        S = (torch.diag_embed(w) - _outer(kappa * rate, kappa)) @ S + _outer(k, v)
        return _read(S, r), [S]

    return decode(step, [_empty(k, v)], r, k, v, kappa, rate, log_w.exp())[0]


def modal_conv(u: Tensor, poles: Tensor, residues: Tensor) -> Tensor:
    poles, residues = (x.repeat(u.shape[-1] // len(x), 1) for x in (poles, residues))

    def step(h: Tensor, u: Tensor) -> Step:
        h = poles * torch.view_as_complex(h) + u[..., None]
        return 2 * (residues * h).sum(-1).real, [torch.view_as_real(h)]

    return decode(step, [u.new_zeros(len(u), *poles.shape, 2)], u)[0]


def selective_scan(u: Tensor, dt: Tensor, A: Tensor, B: Tensor, C: Tensor) -> Tensor:
    dt = dt[..., None]  # every channel is a head of its own
    B, C = B[:, :, None], C[:, :, None]
    return decayed_linear_attention(C, B, u[..., None] * dt, A * dt)[..., 0]


def ssd(u: Tensor, dt: Tensor, A: Tensor, B: Tensor, C: Tensor) -> Tensor:
    dt = dt.repeat_interleave(u.shape[-1], -1)  # Mamba, with one decay for each head
    A = A.repeat_interleave(u.shape[-1])[:, None]
    return selective_scan(u.flatten(2), dt, A, B, C).view(u.shape)


def trapezoid_ssd(
    u: Tensor, dt: Tensor, A: Tensor, B: Tensor, C: Tensor, trapezoid: Tensor, theta: Tensor
) -> Tensor:
    def turned(x: Tensor, angle: Tensor) -> Tensor:
        n = 2 * angle.shape[-1]
        even, odd, cos, sin = x[..., 0:n:2], x[..., 1:n:2], angle.cos(), angle.sin()
        pairs = torch.stack([even * cos - odd * sin, even * sin + odd * cos], -1)
        return torch.cat([pairs.flatten(-2), x[..., n:]], -1)

    def step(S: Tensor, last_B: Tensor, last_u: Tensor, angle: Tensor, *token: Tensor) -> Step:
        u, dt, A, B, C, mix, theta = token
        angle = angle + dt[..., None] * torch.pi * theta[:, None].tanh()
        B, C = turned(B, angle), turned(C, angle)
        a, dt, mix = (x[..., None, None] for x in ((A * dt).exp(), dt, mix))
        S = a * S + (1 - mix) * dt * a * _outer(last_B, last_u) + mix * dt * _outer(B, u)
        return _read(S, C), [S, B, u, angle]

    angle = u.new_zeros(len(u), u.shape[2], theta.shape[-1])
    start = [_empty(B, u), torch.zeros_like(B[:, 0]), torch.zeros_like(u[:, 0]), angle]
    return decode(step, start, u, dt, A, B, C, trapezoid.sigmoid(), theta)[0]


def wkv(v: Tensor, k: Tensor, decay: Tensor, bonus: Tensor) -> Tensor:
    def step(total: Tensor, mass: Tensor, top: Tensor, v: Tensor, k: Tensor) -> Step:
        def add(old: Tensor, new: Tensor) -> list[Tensor]:
            top = torch.maximum(old, new)
            old, new = (old - top).exp(), (new - top).exp()
            return [old * total + new * v, old * mass + new, top]

        numerator, denominator, _ = add(top, bonus + k)
        return numerator / denominator, add(top - decay, k)

    zero = torch.zeros_like(v[:, 0])
    return decode(step, [zero, zero, zero - 1e30], v, k)[0]


def ttt(
    q: Tensor, k: Tensor, v: Tensor, rate: Tensor, scale: Tensor, gain: Tensor, shift: Tensor,
    *layers: Tensor,
) -> Tensor:  # fmt: skip
    def f(weights: State, x: Tensor) -> Tensor:
        for index, weight in enumerate(weights):
            x = F.gelu(x, approximate="tanh") if index else x
            x = _read(weight[..., :-1, :], x) + weight[..., -1, :]
        centred = x - x.mean(-1, keepdim=True)
        return centred * (centred.square().mean(-1, keepdim=True) + 1e-6).rsqrt() * gain + shift

    places = cycle(range(len(scale)))

    def step(*state_and_token: Tensor) -> Step:
        *state, q, k, v, rate = state_and_token
        start, sums, place = state[: len(layers)], state[len(layers) :], next(places)
        gradients = torch.func.grad(lambda w: (rate * (f(w, k) - (v - k)) ** 2 / 2).sum())(start)
        sums = [total + gradient for total, gradient in zip(sums, gradients, strict=True)]
        now = [w - scale[place] * total for w, total in zip(start, sums, strict=True)]
        ends_group = place == len(scale) - 1
        return q + f(now, q), [*now, *(0 * s for s in sums)] if ends_group else [*start, *sums]

    start = [layer.expand(len(q), *layer.shape) for layer in layers]
    return decode(step, [*start, *map(torch.zeros_like, start)], q, k, v, rate)[0]


def normalise(x: Tensor, eps: float, length: float = 1.0) -> Tensor:
    return length * x / (x.square().sum(-1, keepdim=True) + eps).sqrt()


def head_loss(hidden: Tensor, weight: Tensor, targets: Tensor) -> Tensor:
    return F.cross_entropy(hidden @ weight.T, targets)
