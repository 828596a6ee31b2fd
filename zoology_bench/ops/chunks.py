"""Running a matrix-state recurrence a chunk of tokens at a time.

Within a chunk the recurrence is attention weighted by decay; the state S links the chunks.
Sequences come and go as (batch, length, heads, dim); a chunk is (batch, heads, size, dim).
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

CHUNK = 64  # tokens; half as many where the scores cost more: with a solve, or a decay per channel
FORGOTTEN = -16.0  # the strongest log decay of one step: what it leaves is float32's rounding
SAFE_HALF = 4  # so many of those steps can be undone without overflow
Writes = list[tuple[Tensor, Tensor]]
Step = tuple[Tensor, Writes]  # a chunk's outputs, and what it wrote


class Chunk:
    """The state that a chunk starts from (None for zero), and the decay over its tokens."""

    def __init__(self, state: Tensor | None, log_decay: Tensor, gentle: bool) -> None:
        self.state, self.gentle = state, gentle
        self.since_start = G = log_decay.cumsum(-2)
        self.from_start = G.exp()
        if G.shape[-1] == 1:
            # Differences are masked before exp: exp(sum) * exp(-sum) overflows within one chunk.
            self.between = (G - G.mT).tril().exp().tril()
        elif not gentle:
            self.blocks = _blocks(G)

    def scores(self, q: Tensor, k: Tensor) -> Tensor:
        """[t, s] = q_t . (k_s as decayed by time t), for s <= t."""
        if self.since_start.shape[-1] == 1:
            return (q @ k.mT) * self.between
        if self.gentle:
            return ((q * self.from_start) @ (k / self.from_start).mT).tril()
        (nearest, pairs), *larger = (
            ((q * to_query) @ (k * from_key).mT, pairs) for to_query, from_key, pairs in self.blocks
        )
        scores = nearest.where(pairs, 0)  # only these can be infinite outside their blocks
        for products, pairs in larger:
            scores = scores.addcmul(products, pairs.to(q.dtype))
        return scores

    def read(self, q: Tensor, scores: Tensor, v: Tensor) -> Tensor:
        """S_t^T q_t: what this chunk wrote, and what is left of the earlier ones."""
        inside = scores @ v
        return inside if self.state is None else inside + (q * self.from_start) @ self.state

    def correct(self, probe: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """u_t = v_t - S^T probe_t, where S already holds k_s u_s^T for every earlier s."""
        if self.state is not None:
            v = v - (probe * self.from_start) @ self.state
        return _Solve.apply(self.scores(probe, k), v)

    def advance(self, writes: Writes) -> Tensor:
        """The state at the chunk's end, after each pair (k, v) has written its k_s v_s^T."""
        to_end = (self.since_start[..., -1:, :] - self.since_start).exp()
        written = reduce(torch.add, [(k * to_end).mT @ v for k, v in writes])
        kept = self.from_start[..., -1:, :].mT
        return written if self.state is None else written.addcmul(kept, self.state)


def _blocks(G: Tensor) -> list[tuple[Tensor, Tensor, Tensor]]:
    """A decay from s to t is that from s to a block's middle times that from there to t.

    In the smallest blocks either factor is safe. Any other pair lies across the middle of
    exactly one larger block, where neither factor exceeds 1.
    """
    t = torch.arange(G.shape[-2], device=G.device)
    levels: list[tuple[Tensor, Tensor, Tensor]] = []
    half = SAFE_HALF
    while half < len(t) or not levels:
        block, late = t // (2 * half), t // half % 2 == 1
        offset = G - G.index_select(-2, (2 * half * block + half - 1).clamp(max=len(t) - 1))
        together = block[:, None] == block
        if levels:
            weight = (offset * (2 * late[:, None] - 1)).exp()
            levels.append((weight, weight, together & late[:, None] & ~late))
        else:
            levels.append((offset.exp(), (-offset).exp(), together.tril()))
        half *= 2
    return levels


class _Solve(torch.autograd.Function):
    """u = (I + the part of A below its diagonal)^-1 v. One inverse serves both passes."""

    @staticmethod
    def forward(ctx: Any, A: Tensor, v: Tensor) -> Tensor:
        inverse = _unit_triangular_inverse(A)
        u = inverse @ v
        ctx.save_for_backward(inverse, u)
        return u

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, du: Tensor) -> tuple[Tensor, Tensor]:
        inverse, u = ctx.saved_tensors
        dv = inverse.mT @ du
        return (dv @ u.mT).tril_(-1).neg_(), dv


def _unit_triangular_inverse(A: Tensor) -> Tensor:
    """By halves: a matrix product is several times faster than the solver, per operation."""
    size = A.shape[-1]
    if size <= 16 or size % 2:
        eye = torch.eye(size, dtype=A.dtype, device=A.device)
        return torch.linalg.solve_triangular(A, eye, upper=False, unitriangular=True)
    half, inverse = size // 2, torch.zeros_like(A)
    first, last = _unit_triangular_inverse(
        torch.stack([A[..., :half, :half], A[..., half:, half:]])
    )
    inverse[..., :half, :half], inverse[..., half:, half:] = first, last
    inverse[..., half:, :half] = -(last @ A[..., half:, :half] @ first)
    return inverse


def by_chunks(
    step: Callable[..., Step],
    log_decay: Tensor | None,
    *sequences: Tensor,
    gentle: bool = False,
    solves: bool = False,
) -> Tensor:
    """`step(chunk, *parts)` works on one chunk of each sequence.

    `gentle` promises that no log decay is below -2, so that dividing by the decay is safe.
    """
    if log_decay is None:
        log_decay = sequences[0].new_zeros(1, sequences[0].shape[1], 1, 1)
    size = CHUNK // 2 if solves or log_decay.shape[-1] > 1 else CHUNK
    parts = (x.transpose(1, 2).split(size, 2) for x in (log_decay.clamp(min=FORGOTTEN), *sequences))
    outputs: list[Tensor] = []
    chunk: Chunk | None = None
    writes: Writes = []
    for decay, *pieces in zip(*parts, strict=True):
        chunk = Chunk(chunk.advance(writes) if chunk else None, decay, gentle)
        output, writes = step(chunk, *(piece.contiguous() for piece in pieces))
        outputs.append(output.transpose(1, 2))
    return torch.cat(outputs, 1)
