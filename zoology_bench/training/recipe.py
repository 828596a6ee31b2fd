"""The `train.*` settings. Their defaults and meanings are in configs/train.yaml."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt, Le

from zoology_bench.errors import Count, NonNegative, Positive, Probability, require

COOLDOWN_FROM = 0.8  # the share of the budget after which the trapezoid falls
TUNE = "tune"


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How a model is trained."""

    lr: Positive | Literal["tune"]
    tune_rates: list[Positive] | None = None
    steps: Count
    batch_tokens: Count | None = None
    batch_size: Count | None = None
    curriculum: Literal["auto", "none"]
    stop_at: Annotated[float, Gt(0), Le(1)] | None = None
    schedule: Literal["trapezoid", "cosine", "constant"]
    loss: Literal["answers", "next_token"] | None = None
    warmup_steps: Annotated[int, Ge(0)]
    optimizer: dict[str, Any]
    weight_decay: NonNegative
    decay_all: bool
    beta2: Probability
    examples: Count | None = None
    valid_every: Count | None = None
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
        return min(self.tune_rates or []) if isinstance(self.lr, str) else self.lr

    def batch_rows(self, length: int) -> int:
        """How many rows of that length make a batch."""
        return self.batch_size or max(1, (self.batch_tokens or 0) // length)

    @property
    def validation_interval(self) -> int:
        """In steps."""
        return self.valid_every or max(1, min(200, self.steps // 10))

    def lr_factor(self, step: int) -> float:
        """The share of the learning rate that the schedule gives this step."""
        progress = min(1.0, step / self.steps)
        shape = {
            "trapezoid": min(1.0, (1 - progress) / (1 - COOLDOWN_FROM)),
            "cosine": (1 + math.cos(math.pi * progress)) / 2,
            "constant": 1.0,
        }[self.schedule]
        return shape * min(1.0, (step + 1) / max(1, self.warmup_steps))
