"""The slow twin of each fast op, written as a decoder: one token at a time, with a state.

Tests compare outputs and gradients with these, and state sizes with what `decode` carries.
"""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

State = Sequence[Tensor]


def decode(
    step: Callable[..., tuple[Tensor, State]], state: State, *sequences: Tensor
) -> tuple[Tensor, State]:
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
    def step(past: Tensor, x: Tensor) -> tuple[Tensor, State]:
        seen = torch.cat([x[:, None], past], 1)  # newest first
        lags = min(seen.shape[1], len(kernel))
        return (seen[:, :lags] * kernel[:lags]).sum(1), [seen[:, :keep]]

    return decode(step, [x[:, :0]], x)[0]


def causal_attention(
    q: Tensor, k: Tensor, v: Tensor, at: None = None, dropout: float = 0.0
) -> Tensor:
    def step(keys: Tensor, values: Tensor, q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, State]:
        keys, values = torch.cat([keys, k[:, None]], 1), torch.cat([values, v[:, None]], 1)
        weights = (torch.einsum("bhd,bshd->bhs", q, keys) / q.shape[-1] ** 0.5).softmax(-1)
        return torch.einsum("bhs,bshd->bhd", weights, values), [keys, values]

    return decode(step, [k[:, :0], v[:, :0]], q, k, v)[0]


def decayed_linear_attention(q: Tensor, k: Tensor, v: Tensor, log_decay: Tensor) -> Tensor:
    def step(S: Tensor, q: Tensor, k: Tensor, v: Tensor, log_a: Tensor) -> tuple[Tensor, State]:
        S = log_a.exp()[..., None, None] * S + k[..., :, None] * v[..., None, :]
        return (q[..., None] * S).sum(-2), [S]

    batch, _, heads, dim = v.shape
    return decode(step, [v.new_zeros(batch, heads, k.shape[-1], dim)], q, k, v, log_decay)[0]


def head_loss(hidden: Tensor, weight: Tensor, targets: Tensor) -> Tensor:
    return F.cross_entropy(hidden @ weight.T, targets)
