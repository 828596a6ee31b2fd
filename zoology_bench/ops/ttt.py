"""Test-time training: the state is a small network f that learns each token as it passes.

Token s has the loss |norm(f(k_s)) - (v_s - k_s)|^2 / 2, differentiated at the weights that its
group started with. The group's i-th token is read, as q + norm(f(q)), with those weights minus
scale_i times the sum over s <= i of rate_s times its gradient. Summing by attention (the dual
form) avoids building those weights for each token.

q, k and v are (batch, length, heads, dim), rate is (batch, length, heads, 1), scale (group,).
f has tanh-GELU between its layers; a layer is (heads, inputs + 1, outputs), its bias last.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from zoology_bench.ops.precision import full_precision

EPS = 1e-6


@full_precision
def ttt(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    rate: Tensor,
    scale: Tensor,
    gain: Tensor,
    shift: Tensor,
    *layers: Tensor,
) -> Tensor:
    gain, shift, weights, outputs = gain[:, None], shift[:, None], list(layers), []
    groups = (x.transpose(1, 2).split(len(scale), 2) for x in (q, k, v, rate))
    for q, k, v, rate in zip(*groups, strict=True):
        inputs, gradients = _gradients(weights, k, v - k, gain, shift)
        read, step = q, scale[: q.shape[2], None]
        for index, (key, gradient) in enumerate(zip(inputs, gradients, strict=True)):
            query, update = _with_one(_gelu(read) if index else read), rate * gradient
            read = query @ weights[index] - (step * (query @ key.mT).tril()) @ update
            weights[index] = weights[index] - (step[-1] * key).mT @ update
        outputs.append((q + _normalise(read) * gain + shift).transpose(1, 2))
    return torch.cat(outputs, 1)


def _gradients(
    weights: list[Tensor], k: Tensor, target: Tensor, gain: Tensor, shift: Tensor
) -> tuple[list[Tensor], list[Tensor]]:
    """Each layer's inputs, and the gradient of each token's loss at that layer's outputs."""
    inputs: list[Tensor] = []
    outputs: list[Tensor] = []
    for weight in weights:
        inputs.append(_with_one(_gelu(outputs[-1]) if outputs else k))
        outputs.append(inputs[-1] @ weight)
    centred = outputs[-1] - outputs[-1].mean(-1, keepdim=True)
    inverse_std = (centred.square().mean(-1, keepdim=True) + EPS).rsqrt()
    normal = centred * inverse_std
    error = (normal * gain + shift - target) * gain
    along = (error * normal).mean(-1, keepdim=True)
    gradients = [(error - error.mean(-1, keepdim=True) - normal * along) * inverse_std]
    for weight, before in zip(weights[:0:-1], outputs[-2::-1], strict=True):
        upstream = gradients[0] @ weight[..., :-1, :].mT
        gradients.insert(0, torch.ops.aten.gelu_backward(upstream, before, approximate="tanh"))
    return inputs, gradients


def _with_one(x: Tensor) -> Tensor:
    return F.pad(x, (0, 1), value=1.0)


def _gelu(x: Tensor) -> Tensor:
    return F.gelu(x, approximate="tanh")


def _normalise(x: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], eps=EPS)
