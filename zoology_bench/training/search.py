"""Choosing a learning rate by successive halving, on a grid that widens by itself."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

from zoology_bench.training.outcome import Point
from zoology_bench.training.recipe import Recipe

# Every rate gets the first share of the budget, and the best two go on to the second.
FIRST_ROUND, SECOND_ROUND, FINALISTS = 0.2, 0.6, 2
MOST_WIDENINGS = 4
RECALL_TIE, LOSS_TIE, TRAINING_LOSS_TIE = 0.01, 0.01, 0.05

Trials = Mapping[float, Point]  # each rate's latest validation


def search(
    recipe: Recipe, on_loss: bool, train: Callable[[float, int], Point]
) -> tuple[float, Trials]:
    """The best rate, and how far each got. `train(rate, step)` takes a rate's run to that step."""
    assert recipe.tune_rates
    rates, furthest = set(recipe.tune_rates), dict[float, Point]()
    most = len(rates) + MOST_WIDENINGS

    @cache
    def trial(rate: float, share: float) -> Point:
        furthest[rate] = train(rate, max(1, round(share * recipe.steps)))
        return furthest[rate]

    def widen(trials: Trials) -> bool:
        rate = _beyond_the_edge(trials, sorted(rates), recipe, on_loss)
        if rate is None or len(rates) == most:
            return False
        rates.add(rate)
        return True

    final: dict[float, Point] = {}
    while True:
        first = {rate: trial(rate, FIRST_ROUND) for rate in sorted(rates)}
        if widen(first):
            continue
        for rate in _ranked(first, recipe, on_loss)[:FINALISTS]:
            final[rate] = trial(rate, SECOND_ROUND)
        if another := _still_in_question(first, final, recipe, on_loss):
            final[another] = trial(another, SECOND_ROUND)
        elif not widen(final):
            return leaders(final, recipe, on_loss)[0], dict(sorted(furthest.items()))


def leaders(trials: Trials, recipe: Recipe, on_loss: bool) -> list[float]:
    """The rates that tie for the lead, lowest first."""

    def best(rates: list[float], merit: Callable[[Point], float], tie: float = 0) -> list[float]:
        top = max(merit(trials[rate]) for rate in rates)
        return [rate for rate in rates if merit(trials[rate]) >= top - tie]

    rates = [rate for rate in sorted(trials) if not trials[rate].diverged]
    if not rates:
        return sorted(trials)
    if on_loss:
        return best(rates, lambda point: -point.valid_loss, LOSS_TIE)
    if solved := [rate for rate in rates if trials[rate].is_good_enough(recipe)]:
        return solved
    rates = best(rates, lambda point: point.valid_recall, RECALL_TIE)
    # Early on, all may be near 0 on the real task: then the one further along its curriculum leads.
    rates = best(rates, lambda point: point.stage or 0)
    if trials[rates[0]].stage in (None, 1):  # and before any has learned, the loss moves first
        rates = best(rates, lambda point: -point.train_loss, TRAINING_LOSS_TIE)
    return rates


def _ranked(trials: Trials, recipe: Recipe, on_loss: bool) -> list[float]:
    waiting, order = dict(trials), list[float]()
    while waiting:
        order.append(leaders(waiting, recipe, on_loss)[0])
        del waiting[order[-1]]
    return order


def _still_in_question(first: Trials, final: Trials, recipe: Recipe, on_loss: bool) -> float | None:
    """A rate that was dropped after the first round, and should have the second after all.

    That is the next best if all finalists diverged. It is also the rate above the leader, if
    only a tie put it out.
    """
    best, *tied = leaders(final, recipe, on_loss)
    dropped = [rate for rate in _ranked(first, recipe, on_loss) if rate not in final]
    if final[best].diverged:
        return next(iter(dropped), None)
    above = min((rate for rate in first if rate > best), default=None)
    if above is None or above not in dropped or tied or final[best].is_good_enough(recipe):
        return None
    return (
        above if above in leaders({r: first[r] for r in (best, above)}, recipe, on_loss) else None
    )


def _beyond_the_edge(
    trials: Trials, grid: Sequence[float], recipe: Recipe, on_loss: bool
) -> float | None:
    """The next of 1, 3, 10, 30, ... if a rate at an edge leads alone and could be beaten."""
    lower, higher = float(f"{grid[0] / 3:.1g}"), float(f"{grid[-1] * 10 / 3:.1g}")
    best, *tied = leaders(trials, recipe, on_loss)
    if trials[best].diverged:
        return lower
    if tied or trials[best].is_good_enough(recipe):
        return None
    return {grid[0]: lower, grid[-1]: higher}.get(best)
