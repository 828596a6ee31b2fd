"""Our ops as calls to flash-linear-attention and mamba-ssm, and the shapes that those take."""

import torch
from torch import Tensor

from zoology_bench.ops.backend import Kernel

CHUNK = 64


def _tiles(*tensors: Tensor) -> bool:
    """Triton multiplies tiles of 16 or more; heads of these sizes are what the authors test."""
    return all(x.shape[-1] in (16, 32, 64, 128, 256) and x.dtype != torch.double for x in tensors)


def _bfloat16(*tensors: Tensor) -> bool:
    """For kernels that compute in bfloat16 whatever they are given."""
    return _tiles(*tensors) and tensors[-1].dtype == torch.bfloat16


def _like(v: Tensor, *others: Tensor) -> list[Tensor]:
    """With v's batch, heads and type: the kernels neither broadcast nor mix types."""
    return [x.expand(*v.shape[:3], -1).to(v.dtype).contiguous() for x in others]


def _decay(log_decay: Tensor | None, v: Tensor) -> Tensor:
    """(batch, length, heads), with a last axis only for a decay per key channel."""
    log_decay = v.new_zeros(1) if log_decay is None else log_decay
    return (
        log_decay.float()
        .expand(*v.shape[:3], -1 if log_decay.ndim == 4 else 1)
        .squeeze(-1)
        .contiguous()
    )


def _linear_attention(q: Tensor, k: Tensor, v: Tensor, log_decay: Tensor | None = None) -> Tensor:
    from fla.ops.gla import chunk_gla
    from fla.ops.simple_gla import chunk_simple_gla

    q, k, v, g = *_like(v, q, k, v), _decay(log_decay, v)
    chunked = chunk_gla if g.ndim == 4 else chunk_simple_gla
    return chunked(q=q, k=k, v=v, g=g, scale=1.0)[0]


def _delta_rule(
    q: Tensor, k: Tensor, v: Tensor, beta: Tensor, log_decay: Tensor | None = None
) -> Tensor:
    from fla.ops.gated_delta_rule import chunk_gated_delta_rule
    from fla.ops.kda import chunk_kda

    q, k, v, g = *_like(v, q, k, v), _decay(log_decay, v)
    chunked = chunk_kda if g.ndim == 4 else chunk_gated_delta_rule
    return chunked(q=q, k=k, v=v, g=g, beta=beta[..., 0].to(v.dtype).contiguous(), scale=1.0)[0]


def _rwkv7(r: Tensor, k: Tensor, v: Tensor, kappa: Tensor, rate: Tensor, log_w: Tensor) -> Tensor:
    from fla.ops.rwkv7 import chunk_rwkv7

    r, k, v, a, b = _like(v, r, k, v, -kappa, kappa * rate)
    return chunk_rwkv7(r=r, w=log_w.float().contiguous(), k=k, v=v, a=a, b=b, scale=1.0)[0]


def _selective_scan(u: Tensor, dt: Tensor, A: Tensor, B: Tensor, C: Tensor) -> Tensor:
    from mamba_ssm.ops.selective_scan_interface import selective_scan_fn

    u, dt, B, C = (x.to(u.dtype).mT.contiguous() for x in (u, dt, B, C))
    return selective_scan_fn(u=u, delta=dt, A=A.float(), B=B, C=C).mT


def _ssd(u: Tensor, dt: Tensor, A: Tensor, B: Tensor, C: Tensor) -> Tensor:
    from mamba_ssm.ops.triton.ssd_combined import mamba_chunk_scan_combined

    B, C = (x[:, :, None].to(u.dtype).contiguous() for x in (B, C))
    return mamba_chunk_scan_combined(
        x=u.contiguous(), dt=dt.contiguous(), A=A.float(), B=B, C=C, chunk_size=CHUNK
    )


def _trapezoid_ssd(
    u: Tensor, dt: Tensor, A: Tensor, B: Tensor, C: Tensor, trapezoid: Tensor, theta: Tensor
) -> Tensor:
    from mamba_ssm.ops.triton.mamba3.mamba3_siso_combined import mamba3_siso_combined

    no_bias = dt.new_zeros(B.shape[2:], dtype=torch.float)  # B and C have theirs already
    return mamba3_siso_combined(
        Q=C,
        K=B,
        V=u,
        ADT=(A * dt).float().mT.contiguous(),
        DT=dt.float().mT.contiguous(),
        Trap=trapezoid.mT.contiguous(),
        Q_bias=no_bias,
        K_bias=no_bias,
        Angles=theta[:, :, None].expand(*u.shape[:3], -1).float().contiguous(),
        chunk_size=CHUNK,
    )


LINEAR_ATTENTION = Kernel("fla", _linear_attention, lambda q, k, v, *_, **__: _tiles(k, v))
DELTA_RULE = Kernel("fla", _delta_rule, LINEAR_ATTENTION.takes)
RWKV7 = Kernel("fla", _rwkv7, lambda r, k, v, *_: _bfloat16(k, v))
SELECTIVE_SCAN = Kernel(
    "mamba_ssm", _selective_scan, lambda u, dt, A, *_: A.shape[1] <= 256 and u.dtype != torch.double
)
SSD = Kernel("mamba_ssm", _ssd, lambda u, dt, A, B, C: _tiles(B, u))
TRAPEZOID_SSD = Kernel("mamba_ssm", _trapezoid_ssd, lambda u, dt, A, B, *_: _bfloat16(B, u))
