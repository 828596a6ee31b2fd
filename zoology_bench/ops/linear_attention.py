"""Linear attention with decay: S_t = a_t S_(t-1) + k_t v_t^T and o_t = S_t^T q_t.

q and k are (batch, length, heads or 1, key dim), v is (batch, length, heads, value dim),
and log_decay is (batch, length, heads). A chunk is attention; the state links the chunks.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

CHUNK = 32


def decayed_linear_attention(q: Tensor, k: Tensor, v: Tensor, log_decay: Tensor) -> Tensor:
    length = v.shape[1]
    size = min(CHUNK, length)
    q, k, v, log_a = (_chunks(x, size) for x in (q, k, v, log_decay[..., None]))
    since_start = log_a.to(torch.promote_types(v.dtype, torch.float32)).cumsum(-2)
    # Differences are masked before exp: exp(sum) * exp(-sum) overflows within one chunk.
    between = (since_start - since_start.mT).tril().exp().to(v.dtype)
    out = ((q @ k.mT).tril() * between) @ v
    if len(out) > 1:
        from_start = since_start.exp().to(v.dtype)
        to_end = (since_start[:-1, ..., -1:, :] - since_start[:-1]).exp().to(v.dtype)
        written = ((k[:-1] * to_end).mT @ v[:-1]).unbind()
        states = [torch.zeros_like(written[0])]
        for kept, new in zip(from_start[:-1, ..., -1:, :].unbind(), written, strict=True):
            states.append(torch.addcmul(new, kept, states[-1]))
        out = out + (q * from_start) @ torch.stack(states)
    return out.permute(1, 0, 3, 2, 4).flatten(1, 2)[:, :length]


def _chunks(x: Tensor, size: int) -> Tensor:
    """(batch, length, heads, dim) -> (chunks, batch, heads, size, dim), padded with zeros."""
    if x.shape[1] % size:
        x = F.pad(x, (0, 0, 0, 0, 0, -x.shape[1] % size))
    return x.unflatten(1, (-1, size)).permute(1, 0, 3, 2, 4).contiguous()
