"""The `train.*` settings. Their defaults and meanings are in configs/train.yaml."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Ge, Gt, Le

from zoology_bench.errors import Count, NonNegative, Positive, Probability, require

COOLDOWN_FROM = 0.8  # the share of the budget after which the trapezoid falls
TUNE = "tune"


@dataclass(frozen=True)
class Recipe:
    lr: Positive | Literal["tune"]
    tune_rates: list[Positive] | None
    steps: Count
    batch_tokens: Count | None
    batch_size: Count | None
    curriculum: Literal["auto", "none"]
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
        require(
            self.lr != TUNE or len(set(self.tune_rates or [])) > 1,
            "train.lr=tune needs two or more different rates in train.tune_rates.",
        )
        for rate in [self.rate, *(self.tune_rates or [])]:
            require(rate < 1e30, f"lr={rate} is beyond what the optimiser can represent.")
        require(bool(self.batch_size or self.batch_tokens), "Set batch_tokens or batch_size.")

    @property
    def rate(self) -> float:
        """The learning rate. Until it has been tuned, the first that will be tried."""
        return min(self.tune_rates or []) if self.lr == "tune" else self.lr

    def batch_rows(self, length: int) -> int:
        return self.batch_size or max(1, (self.batch_tokens or 0) // length)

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
