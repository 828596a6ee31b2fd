"""The valid width whose parameter count is nearest to a budget."""

from collections.abc import Callable
from functools import cache

from zoology_bench.errors import InputError, require
from zoology_bench.runs.build import build_model
from zoology_bench.runs.limits import PARAMETER_BYTES, require_fits
from zoology_bench.runs.schema import Config
from zoology_bench.tasks.base import Task

SPARSEST = 256  # a mixer may accept as few as one width in this many


def nearest_width(model_at: Callable[[int], Config], task: Task) -> int:
    """`model_at(width)` is the model's config: other settings may follow `${model.d_model}`."""
    model = model_at(1)
    budget = model["param_budget"]
    require_fits(PARAMETER_BYTES * budget, f"model.param_budget={budget}")
    refusals = []

    @cache
    def first_valid(start: int) -> tuple[int, int]:
        """The first width from `start` on that the mixers accept, and its count."""
        for width in range(start, start + SPARSEST):
            try:
                total, non_embedding = build_model(model_at(width), task).count_parameters()
                return width, total if model["budget_counts"] == "total" else non_embedding
            except InputError as error:
                refusals.append(error)
        raise refusals[-1]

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
