"""The output head fused with its loss, a block of rows at a time.

hidden is (rows, width), weight is (vocabulary, width) and targets is (rows,), negative where
nothing is scored. The (rows, vocabulary) logits never exist whole.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from zoology_bench.ops.dense import dense, weight_gradient
from zoology_bench.ops.precision import full_precision

# Logits per block: what stays in a CPU's cache, and what keeps a GPU busy.
CPU_BLOCK, GPU_BLOCK = 2**21, 2**26


@full_precision
def head_loss(
    hidden: Tensor, weight: Tensor, targets: Tensor, right: Tensor | None = None
) -> Tensor:
    """Mean cross-entropy over the scored rows.

    `right` (rows,), if given, is filled with whether each row's target is its likeliest token.
    """
    return _HeadLoss.apply(hidden, weight, targets, right)


@torch.no_grad()
def head_predictions(hidden: Tensor, weight: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's most likely token, and its cross-entropy."""
    # Results kept apart would split the holes that the logits leave, and the heap would grow.
    tokens, losses = torch.empty_like(targets), torch.empty_like(targets, dtype=torch.float)
    with torch.autocast(hidden.device.type, enabled=False):
        for rows in _blocks(hidden, weight):
            logits = dense(hidden[rows].float(), weight.float())
            tokens[rows] = _argmax(logits)
            log_p = torch.log_softmax(logits, -1, out=logits)
            losses[rows] = -log_p.gather(1, targets[rows, None].clamp(min=0))[:, 0]
    return tokens, losses


def _argmax(logits: Tensor) -> Tensor:
    """On a CPU, numpy's is vectorised and torch's is not."""
    return torch.from_numpy(logits.numpy().argmax(-1)) if logits.is_cpu else logits.argmax(-1)


def _blocks(hidden: Tensor, weight: Tensor) -> Iterator[slice]:
    """A block may always be as large as the weight, which each one has to read."""
    size = max(weight.shape[1], (CPU_BLOCK if hidden.is_cpu else GPU_BLOCK) // len(weight))
    return (slice(start, start + size) for start in range(0, len(hidden), size))


class _HeadLoss(torch.autograd.Function):
    """The gradient of the logits is softmax minus one-hot, so it is spent while still in cache."""

    @staticmethod
    def forward(
        ctx: Any, hidden: Tensor, weight: Tensor, targets: Tensor, right: Tensor | None
    ) -> Tensor:
        scored = (targets >= 0).to(hidden.dtype)[:, None]
        share = scored / scored.sum().clamp(min=1)
        targets = targets.clamp(min=0)[:, None]
        loss = hidden.new_zeros(())
        dhidden, dweight = torch.empty_like(hidden), None
        for rows in _blocks(hidden, weight):
            logits = dense(hidden[rows], weight)
            top = logits.amax(-1, keepdim=True)
            behind = top - logits.gather(1, targets[rows])
            if right is not None:
                right[rows] = behind[:, 0] == 0
            p = torch.softmax(logits, -1, out=logits)
            # Measured from the likeliest token, whose probability cannot underflow.
            loss += ((behind - p.amax(-1, keepdim=True).log()) * share[rows]).sum()
            p.scatter_add_(1, targets[rows], -scored[rows])
            dhidden[rows] = dense(p, weight.T) * share[rows]
            part = weight_gradient(p, hidden[rows] * share[rows], weight)
            dweight = part if dweight is None else dweight.add_(part)
        ctx.save_for_backward(dhidden, dweight)
        return loss

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dloss: Tensor) -> tuple[Tensor, Tensor, None, None]:
        dhidden, dweight = ctx.saved_tensors
        return dhidden * dloss, dweight * dloss, None, None
