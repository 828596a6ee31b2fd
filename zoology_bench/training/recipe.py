"""The `train.*` settings. Their defaults and meanings are in configs/train.yaml."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Ge, Gt, Le

from zoology_bench.errors import Count, NonNegative, Positive, Probability, require

COOLDOWN_FROM = 0.8  # the share of the budget after which the trapezoid falls


@dataclass(frozen=True)
class Recipe:
    lr: Positive
    steps: Count
    batch_size: Count
    stop_at: Annotated[float, Gt(0), Le(1)] | None
    schedule: Literal["trapezoid", "cosine", "constant"]
    loss: Literal["answers", "next_token"] | None
    warmup_steps: Annotated[int, Ge(0)]
    weight_decay: NonNegative
    decay_all: bool
    beta2: Probability
    examples: Count | None
    valid_every: Count | None
    valid_examples: Count
    test_examples: Count

    def __post_init__(self) -> None:
        require(self.lr < 1e30, f"lr={self.lr} is beyond what the optimiser can represent.")

    @property
    def validation_interval(self) -> int:
        return self.valid_every or max(1, min(200, self.steps // 10))

    def lr_factor(self, step: int) -> float:
        progress = min(1.0, step / self.steps)
        shape = {
            "trapezoid": min(1.0, (1 - progress) / (1 - COOLDOWN_FROM)),
            "cosine": (1 + math.cos(math.pi * progress)) / 2,
            "constant": 1.0,
        }[self.schedule]
        return shape * min(1.0, (step + 1) / max(1, self.warmup_steps))
