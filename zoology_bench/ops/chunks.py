"""Running a matrix-state recurrence a chunk of tokens at a time.

Within a chunk the recurrence is attention weighted by decay; the state S links the chunks.
Sequences come and go as (batch, length, heads, dim); a chunk is (batch, heads, size, dim).
"""

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

CHUNK = 32
FORGOTTEN = -30.0  # a stronger log decay changes nothing but the rounding of its running sum


class Chunk:
    """The state that a chunk starts from (None for zero), and the decay over its tokens."""

    def __init__(self, state: Tensor | None, log_decay: Tensor, gentle: bool) -> None:
        self.state, self.gentle = state, gentle
        self.since_start = log_decay.cumsum(-2)

    def scores(self, q: Tensor, k: Tensor) -> Tensor:
        """[t, s] = q_t . (k_s as decayed by time t), for s <= t."""
        if self.since_start.shape[-1] == 1:
            return (q @ k.mT) * self._between
        if self.gentle:
            return ((q * self._from_start) @ (k / self._from_start).mT).tril()
        scores = torch.diag_embed((q * k).sum(-1))
        for weight, pairs in self._halves:
            scores = scores.addcmul((q * weight) @ (k * weight).mT, pairs)
        return scores

    def read(self, q: Tensor, scores: Tensor, v: Tensor) -> Tensor:
        """S_t^T q_t: what this chunk wrote, and what is left of the earlier ones."""
        inside = scores @ v
        return inside if self.state is None else inside + (q * self._from_start) @ self.state

    def correct(self, probe: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """u_t = v_t - S^T probe_t, where S already holds k_s u_s^T for every earlier s."""
        if self.state is not None:
            v = v - (probe * self._from_start) @ self.state
        earlier = self.scores(probe, k)  # the solver reads below the diagonal only
        return torch.linalg.solve_triangular(earlier, v, upper=False, unitriangular=True)

    def written(self, k: Tensor, v: Tensor) -> Tensor:
        """What is left of the writes k_s v_s^T at the chunk's end."""
        return (k * (self.since_start[..., -1:, :] - self.since_start).exp()).mT @ v

    def advance(self, written: Tensor) -> Tensor:
        kept = self._from_start[..., -1:, :].mT
        return written if self.state is None else written.addcmul(kept, self.state)

    @cached_property
    def _from_start(self) -> Tensor:
        return self.since_start.exp()

    @cached_property
    def _between(self) -> Tensor:
        # Differences are masked before exp: exp(sum) * exp(-sum) overflows within one chunk.
        return (self.since_start - self.since_start.mT).tril().exp().tril()

    @cached_property
    def _halves(self) -> list[tuple[Tensor, Tensor]]:
        """Each pair s < t lies across the middle of exactly one block of 2, 4, 8... tokens.

        Its decay is that from s to the middle times that from there to t. Neither exceeds 1.
        """
        G = self.since_start
        t = torch.arange(G.shape[-2], device=G.device)
        levels = []
        for half in (2**level for level in range((len(t) - 1).bit_length())):
            block, late = t // (2 * half), t // half % 2 == 1
            middle = (2 * half * block + half - 1).clamp(max=len(t) - 1)
            weight = ((G - G.index_select(-2, middle)) * (2 * late[:, None] - 1)).exp()
            pairs = (block[:, None] == block) & late[:, None] & ~late
            levels.append((weight, pairs.to(G.dtype)))
        return levels


def by_chunks(
    step: Callable[..., tuple[Tensor, Tensor]],
    log_decay: Tensor | None,
    *sequences: Tensor,
    gentle: bool = False,
) -> Tensor:
    """`step(chunk, *parts)` returns its outputs and what it wrote.

    `gentle` promises that no log decay is below -2, so that dividing by the decay is safe.
    """
    if log_decay is None:
        log_decay = sequences[0].new_zeros(1, sequences[0].shape[1], 1, 1)
    parts = (
        x.transpose(1, 2).split(CHUNK, 2) for x in (log_decay.clamp(min=FORGOTTEN), *sequences)
    )
    outputs, state = [], None
    for decay, *pieces in zip(*parts, strict=True):
        chunk = Chunk(state, decay, gentle)
        output, written = step(chunk, *(piece.contiguous() for piece in pieces))
        outputs.append(output.transpose(1, 2))
        state = chunk.advance(written)
    return torch.cat(outputs, 1)
