"""State-space layers that are a convolution or linear attention underneath.

u is the input, dt the step, A < 0 the decay rate, B what writes and C what reads the state.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from zoology_bench.ops import kernels
from zoology_bench.ops.backend import accelerated
from zoology_bench.ops.convolution import long_conv
from zoology_bench.ops.linear_attention import decayed_linear_attention
from zoology_bench.ops.positions import rotate
from zoology_bench.ops.precision import full_precision


@full_precision
def modal_conv(u: Tensor, poles: Tensor, residues: Tensor) -> Tensor:
    """h_t = pole * h_(t-1) + u_t and y_t = 2 Re sum(residue * h_t), as one convolution.

    u and the output are (batch, length, channels). poles and residues are complex
    (filters, modes); the filters repeat over the channels.
    """
    powers = torch.linalg.vander(poles, N=u.shape[1] + 1)  # unlike exp(lag * log), exact at 0
    kernel = 2 * (residues[:, None] @ powers)[:, 0].real.T
    return long_conv(u, kernel.repeat(1, u.shape[-1] // len(poles)))


@accelerated(kernels.SSD)
def ssd(u: Tensor, dt: Tensor, A: Tensor, B: Tensor, C: Tensor) -> Tensor:
    """S_t = exp(A dt_t) S_(t-1) + dt_t B_t u_t^T;  y_t = S_t^T C_t

    u is (batch, length, heads, dim), dt (batch, length, heads), A (heads,), and B and C
    (batch, length, state).
    """
    dt = dt[..., None]
    return decayed_linear_attention(C[:, :, None], B[:, :, None] * dt, u, A[:, None] * dt)


@accelerated(kernels.TRAPEZOID_SSD)
@full_precision
def trapezoid_ssd(
    u: Tensor, dt: Tensor, A: Tensor, B: Tensor, C: Tensor, trapezoid: Tensor, theta: Tensor
) -> Tensor:
    """S_t = a_t S_(t-1) + (1 - l_t) dt_t a_t B_(t-1) u_(t-1)^T + l_t dt_t B_t u_t^T

    with a = exp(A dt), l = sigmoid(trapezoid), and B and C turned by the running sum of
    dt pi tanh(theta). A and trapezoid are shaped like dt, B and C are (batch, length, heads,
    state), and theta is (batch, length, angles).
    """

    def previous(x: Tensor) -> Tensor:
        return F.pad(x, (0, 0, 0, 0, 1, -1))

    dt, log_a = dt[..., None], (A * dt)[..., None]
    angles = (dt * math.pi * theta[:, :, None].tanh()).cumsum(1)
    B, C = rotate(B, angles), rotate(C, angles)
    now = trapezoid.sigmoid()[..., None] * dt
    # Both halves of a token's write enter the state one step late; its own step reads it apart.
    weight = log_a.exp() * (previous(now) + dt - now)
    earlier = decayed_linear_attention(C, previous(B) * weight, previous(u), log_a)
    return earlier.addcmul(now * (B * C).sum(-1, keepdim=True), u)
