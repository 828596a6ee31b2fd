"""Why a run ended where it did: solved, stopped, stalled, overfitted, improving, or level."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import fmean, linear_regression
from typing import NamedTuple

from zoology_bench.training.recipe import COOLDOWN_FROM, Recipe

SOLVED = 0.99
RECALL_GAIN, LOSS_DROP, LATE_GAIN = 0.01, 0.02, 0.05
WIDE_LEAD, NARROW_LEAD = 0.1, 0.02  # of recall on the training rows over validation recall
CAPACITY_GAIN = 1.05  # for each doubling of the steps


class Point(NamedTuple):
    """One validation: a row of metrics.csv."""

    step: int
    train_loss: float
    valid_loss: float
    valid_recall: float
    lr: float
    seconds: float
    parts: Mapping[str, float] = {}  # the validation recall of each named slice
    stage: int | None = None  # counted from 1, if there is a curriculum
    valid_capacity: float | None = None  # on a ladder
    topped: bool | None = None  # likewise: it holds the largest load

    def row(self) -> dict[str, float]:
        """Flat, as metrics.csv and the loggers get it."""
        plain = {k: v for k, v in self._asdict().items() if k != "parts" and v is not None}
        if self.topped is not None:
            plain["valid_capacity_at_least"] = int(plain.pop("topped"))
        return plain | {f"valid_recall/{name}": recall for name, recall in self.parts.items()}

    @property
    def diverged(self) -> bool:
        """A loss is not finite."""
        return not math.isfinite(self.train_loss + self.valid_loss)

    def ends(self, recipe: Recipe) -> bool:
        """Training stops here."""
        return self.diverged or self.reaches(recipe.stop_at or math.inf)

    def reaches(self, recall: float) -> bool:
        """On a ladder, a high mean does not make up for failing at the top."""
        return self.valid_recall >= recall and self.topped is not False

    @property
    def is_solved(self) -> bool:
        """A run that ends here has the outcome `solved`."""
        return self.topped or self.reaches(SOLVED)

    def is_good_enough(self, recipe: Recipe) -> bool:
        """It is solved, or has all the recall that was asked of it."""
        return self.is_solved or self.reaches(recipe.stop_at or math.inf)


def judge(
    curve: Sequence[Point],
    recipe: Recipe,
    criterion: str = "recall",
    stalled: bool = False,
    earlier_steps: int = 0,
    train_recall: float | None = None,
) -> str:
    """Without evidence of a plateau, a run counts as improving."""
    last = curve[-1]
    if last.is_solved:
        return "solved"
    if last.is_good_enough(recipe):
        return "stopped"
    if train_recall is not None and _is_memorised(train_recall, last.valid_recall):
        return "overfit"
    if stalled:
        return "stalled"
    if criterion == "capacity":
        growth = capacity_growth(curve, earlier_steps) or math.inf
        return "improving" if growth > CAPACITY_GAIN else "plateau"
    if criterion == "loss" and last.valid_loss > min(p.valid_loss for p in curve) + LOSS_DROP:
        return "overfit"
    # A falling learning rate flattens any curve, so the trend is read before the cooldown.
    early, late = _windows(curve, (0.4, 0.6, COOLDOWN_FROM))
    if not early or not late or early[0].step <= recipe.warmup_steps:
        return "improving"
    gain = fmean(p.valid_recall for p in late) - fmean(p.valid_recall for p in early)
    drop = fmean(p.valid_loss for p in early) - fmean(p.valid_loss for p in late)
    late_gain = last.valid_recall - max(p.valid_recall for p in late)
    moving = gain > RECALL_GAIN or drop > LOSS_DROP or late_gain > LATE_GAIN
    return "improving" if moving else "plateau"


def capacity_growth(curve: Sequence[Point], earlier_steps: int = 0) -> float | None:
    """The factor by which validation capacity was growing, for each doubling of the steps."""
    (trend,) = _windows(curve, (0.25, COOLDOWN_FROM))
    known = [(earlier_steps + p.step, p.valid_capacity) for p in trend if p.valid_capacity]
    if len(known) < 3:
        return None
    steps, capacities = zip(*known, strict=True)
    return 2 ** linear_regression([*map(math.log, steps)], [*map(math.log, capacities)]).slope


def _is_memorised(train_recall: float, valid_recall: float) -> bool:
    """Near the top a small lead is telling too, if it halves the errors."""
    lead = train_recall - valid_recall
    return lead > WIDE_LEAD or lead > max(NARROW_LEAD, 1 - train_recall)


def _windows(curve: Sequence[Point], edges: Sequence[float]) -> list[list[Point]]:
    """The points between these shares of the run."""
    last = curve[-1].step
    return [[p for p in curve if start < p.step / last <= end] for start, end in pairwise(edges)]
