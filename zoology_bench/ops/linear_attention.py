"""Recurrences on a (key dim, value dim) state S per head, read as o_t = S_t^T q_t."""

from torch import Tensor

from zoology_bench.ops import kernels
from zoology_bench.ops.backend import accelerated
from zoology_bench.ops.chunks import Chunk, Step, by_chunks
from zoology_bench.ops.precision import full_precision


@accelerated(kernels.LINEAR_ATTENTION)
@full_precision
def decayed_linear_attention(
    q: Tensor, k: Tensor, v: Tensor, log_decay: Tensor | None = None
) -> Tensor:
    """S_t = diag(a_t) S_(t-1) + k_t v_t^T

    q and k are (batch, length, heads, key dim); v and the output (batch, length, heads, dim).
    log_decay is log a: shaped as k, or with a last axis of 1; None is no decay.
    """

    def step(chunk: Chunk, q: Tensor, k: Tensor, v: Tensor) -> Step:
        return chunk.read(q, chunk.scores(q, k), v), [(k, v)]

    return by_chunks(step, log_decay, q, k, v)


@accelerated(kernels.DELTA_RULE)
@full_precision
def delta_rule(
    q: Tensor, k: Tensor, v: Tensor, beta: Tensor, log_decay: Tensor | None = None
) -> Tensor:
    """S' = diag(a_t) S_(t-1);  S_t = S' + beta_t k_t (v_t - S'^T k_t)^T

    q and k are (batch, length, heads, key dim); v and the output (batch, length, heads, dim).
    beta is (batch, length, heads, 1), and log_decay as in `decayed_linear_attention`.
    """

    def step(chunk: Chunk, q: Tensor, k: Tensor, v: Tensor, beta: Tensor) -> Step:
        u = chunk.correct(beta * k, k, beta * v)
        return chunk.read(q, chunk.scores(q, k), u), [(k, u)]

    return by_chunks(step, log_decay, q, k, v, beta, solves=True)


@accelerated(kernels.RWKV7)
@full_precision
def generalized_delta_rule(
    r: Tensor, k: Tensor, v: Tensor, kappa: Tensor, rate: Tensor, log_w: Tensor
) -> Tensor:
    """S_t = (diag(w_t) - (kappa_t * rate_t) kappa_t^T) S_(t-1) + k_t v_t^T, for log w >= -2

    All arguments and the output are (batch, length, heads, dim).
    """

    def step(chunk: Chunk, r: Tensor, k: Tensor, v: Tensor, probe: Tensor, eraser: Tensor) -> Step:
        u = chunk.correct(probe, eraser, -chunk.scores(probe, k).tril(-1) @ v)
        output = chunk.read(r, chunk.scores(r, k), v) + chunk.scores(r, eraser) @ u
        return output, [(k, v), (eraser, u)]

    # kappa reads the state before this token's decay, which a chunk has already applied.
    probe = kappa * (-log_w).exp()
    return by_chunks(step, log_w, r, k, v, probe, kappa * rate, gentle=True, solves=True)
