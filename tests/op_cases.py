"""Inputs for each fast op. `decay` scales how fast states are forgotten."""

import torch
import torch.nn.functional as F

from zoology_bench.ops import (
    attention,
    convolution,
    indexing,
    linear_attention,
    norm,
    scan,
    state_space,
    ttt,
)

KERNEL_CASES = [
    *(op + decay for op in ("linear", "delta") for decay in ("", "_per_head", "_per_channel")),
    *("rwkv7", "selective_scan", "ssd", "trapezoid_ssd"),
]


def cases(length, decay=1.0, dims=(4, 6), batch=2):
    """name -> (op, arguments)"""
    heads, (key, value) = 2, dims

    def normal(*shape):
        return torch.randn(batch, length, *shape)

    def rate(*shape):
        return decay * torch.rand(batch, length, *shape) ** 4

    q, k, v = normal(heads, key), F.normalize(normal(heads, key), dim=-1), normal(heads, value)
    x, beta, B, C = normal(value), normal(heads, 1).sigmoid(), normal(key), normal(key)
    poles = torch.polar((-decay * torch.rand(3, 2)).exp(), torch.randn(3, 2))
    log_w = -0.6 * (decay * normal(heads, key)).sigmoid()
    learning = q, k, q.flip(-1), beta / key, 1 / torch.arange(1, 6), *(torch.rand(2, heads, key))
    linear, delta = linear_attention.decayed_linear_attention, linear_attention.delta_rule
    return {
        "previous": (indexing.previous, [x]),
        "normalise": (norm.normalise, [v, 0.1, 3.0]),
        "short_conv": (convolution.short_conv, [x, torch.randn(4, value), torch.randn(value)]),
        "short_conv_wide": (convolution.short_conv, [x, torch.randn(12, value)]),
        "long_conv": (convolution.long_conv, [x, torch.randn(300, value) / 8]),
        "attention": (attention.causal_attention, [q, k, v]),
        "window": (attention.window_attention, [q, k, v, 5]),
        "window_of_one": (attention.window_attention, [q, k, v, 1]),
        "linear": (linear, [q, k, v]),
        "linear_per_head": (linear, [q, k, v, -rate(heads, 1)]),
        "linear_per_channel": (linear, [q, k, v, -rate(heads, key)]),
        "delta": (delta, [q, k, v, beta]),
        "delta_per_head": (delta, [q, k, v, beta, -rate(heads, 1)]),
        "delta_per_channel": (delta, [q, k, v, beta, -rate(heads, key)]),
        "rwkv7": (
            linear_attention.generalized_delta_rule,
            [q, normal(heads, key), v, k, normal(heads, key).sigmoid(), log_w],
        ),
        "modal_conv": (state_space.modal_conv, [x, poles, torch.randn(3, 2, dtype=torch.cfloat)]),
        "selective_scan": (scan.selective_scan, [x, rate(value), -torch.rand(value, key), B, C]),
        "ssd": (state_space.ssd, [v, rate(heads), -torch.rand(heads), B, C]),
        "trapezoid_ssd": (
            state_space.trapezoid_ssd,
            [v, rate(heads), -beta[..., 0], k, q, normal(heads), normal(key // 4)],
        ),
        "wkv": (
            scan.wkv,
            [x, decay * normal(value), decay * torch.rand(value), torch.randn(value)],
        ),
        "ttt_linear": (ttt.ttt, [*learning, torch.randn(heads, key + 1, key)]),
        "ttt_mlp": (
            ttt.ttt,
            [*learning, torch.randn(heads, key + 1, 7), torch.randn(heads, 8, key)],
        ),
    }


def outputs_and_gradients(op, arguments, dtype):
    def leaf(x):
        if not torch.is_tensor(x):
            return x
        complex_type = torch.cdouble if dtype == torch.double else torch.cfloat
        return x.to(complex_type if x.is_complex() else dtype, copy=True).requires_grad_()

    arguments = [leaf(x) for x in arguments]
    y = op(*arguments)
    y = torch.cat(y, -1) if isinstance(y, tuple) else y
    weights = torch.randn(y.shape, generator=torch.Generator().manual_seed(0)).to(y)
    leaves = [x for x in arguments if torch.is_tensor(x)]
    return y, *torch.autograd.grad(y, leaves, weights, materialize_grads=True)
