"""Why a run ended where it did: solved, on a plateau, overfitted, or cut off while improving."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from zoology_bench.training.recipe import COOLDOWN_FROM, Recipe

SOLVED = 0.99
RECALL_GAIN, LOSS_DROP, LATE_GAIN = 0.01, 0.02, 0.05


class Point(NamedTuple):
    """One validation: a row of metrics.csv."""

    step: int
    train_loss: float
    valid_loss: float
    valid_recall: float
    lr: float
    seconds: float
    parts: Mapping[str, float] = {}  # the validation recall of each named slice

    def row(self) -> dict[str, float]:
        plain = {name: value for name, value in self._asdict().items() if name != "parts"}
        return plain | {f"valid_recall/{name}": recall for name, recall in self.parts.items()}


def judge(curve: Sequence[Point], recipe: Recipe, criterion: str | None = None) -> str:
    """Without evidence of a plateau, a run counts as improving."""
    last = curve[-1]
    if last.valid_recall >= min(SOLVED, recipe.stop_at or SOLVED):
        return "solved"
    if criterion == "loss" and last.valid_loss > min(p.valid_loss for p in curve) + LOSS_DROP:
        return "overfit"
    # A falling learning rate flattens any curve, so the trend is read before the cooldown.
    early, late = (
        [point for point in curve if start < point.step / last.step <= end]
        for start, end in ((0.4, 0.6), (0.6, COOLDOWN_FROM))
    )
    if not early or not late or early[0].step <= recipe.warmup_steps:
        return "improving"
    gain = fmean(p.valid_recall for p in late) - fmean(p.valid_recall for p in early)
    drop = fmean(p.valid_loss for p in early) - fmean(p.valid_loss for p in late)
    late_gain = last.valid_recall - max(p.valid_recall for p in late)
    moving = gain > RECALL_GAIN or drop > LOSS_DROP or late_gain > LATE_GAIN
    return "improving" if moving else "plateau"
