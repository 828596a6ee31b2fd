"""The valid width whose parameter count is nearest to a budget."""

import operator
from collections.abc import Callable
from functools import cache

import torch

from zoology_bench.config.build import build_model
from zoology_bench.config.nested import Config
from zoology_bench.errors import InputError, one_line, require
from zoology_bench.tasks.base import Task
from zoology_bench.training.machine import PARAMETER_BYTES, require_fits

SPARSEST = 256  # a mixer may accept as few as one width in this many


def nearest_width(model_at: Callable[[int], Config], task: Task) -> int:
    """`model_at(width)` is the model's config: other settings may follow `${model.d_model}`."""
    model = model_at(1)
    budget = model["param_budget"]
    require_fits(PARAMETER_BYTES * budget, f"model.param_budget={budget}")
    refusals = []

    @cache
    def size(width: int) -> tuple[int, int] | None:
        """Parameters and state; None if the mixers refuse the width."""
        try:
            built = build_model(model_at(width), task)
            with torch.no_grad():
                built.hidden(torch.zeros(2, task.seq_len, dtype=torch.long))
        except Exception as error:
            refusals.append(one_line(error))
            return None
        total, non_embedding = built.count_parameters()
        count = total if model["budget_counts"] == "total" else non_embedding
        return count, built.state_bytes(task.seq_len) or 0

    def first_valid(start: int) -> tuple[int, int]:
        """The first valid width from `start` on, and its count."""
        for width in range(start, start + SPARSEST):
            # Larger than at the next width, a model has changed shape: its heads do not fit.
            if (here := size(width)) and all(
                map(operator.le, here, size(width + 1) or here, strict=True)
            ):
                return width, here[0]
        raise InputError(f"{model['name']} accepts no width from {start} on: {refusals[-1]}")

    low, high = 1, 1
    while first_valid(high)[1] < budget:
        low, high = high, 2 * high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if first_valid(middle)[1] < budget else (low, middle)
    width, count = min(first_valid(low), first_valid(high), key=lambda fit: abs(fit[1] - budget))
    require(
        count <= 2 * budget,
        f"model.param_budget={budget} is too small for {model['name']}: the nearest width, "
        f"{width}, has {count:,} {model['budget_counts'].replace('_', '-')} parameters.",
    )
    return width
