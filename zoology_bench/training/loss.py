"""A batch's loss, as it is and compiled."""

from collections.abc import Callable
from typing import Any

import entmax
import torch
from torch import Tensor

from zoology_bench.backbone import Backbone
from zoology_bench.ops.head import head_loss
from zoology_bench.training.batches import Batch


def batch_loss(
    model: Backbone, batch: Batch, tokens: Tensor | None = None, right: Tensor | None = None
) -> Tensor:
    """With `tokens`, the softmax is over those alone. `right` is filled with each pick's mark.

    A softmax over tokens that never occur would push all their embeddings the same way.
    """
    head = model.head if tokens is None else model.head.index_select(0, tokens)
    hidden = model.hidden(batch.inputs, batch.at).flatten(0, 1)
    return head_loss(hidden.to(head.dtype), head, batch.targets.flatten(), right)


def compiled_loss(**options: Any) -> Callable[[Backbone, Batch], Tensor]:
    """`batch_loss` under `torch.compile`, with those options."""
    torch.compiler.reset()  # after eight models, a sweep's worker would silently stop compiling
    torch.compiler.allow_in_graph([entmax.sparsemax, entmax.entmax15, entmax.entmax_bisect])
    return torch.compile(batch_loss, **options)
