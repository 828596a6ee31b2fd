"""`train.lr=tune`: the search on made-up curves, and then the whole command."""

import math
from pathlib import Path

import pytest
from conftest import TINY, results, stop_after
from hypothesis import given
from hypothesis import strategies as st
from test_resume import numbers
from test_training import recipe

from zoology_bench.config.schema import TUNING_SEED
from zoology_bench.runs import training
from zoology_bench.training.outcome import Point
from zoology_bench.training.search import search

GRID = [1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 1e-1]
TUNED = [*TINY, "train.lr=tune", "train.steps=10", "train.batch_size=8", "model.dropout=0.1"]


def searched(recall, on_loss=False):
    """The chosen rate, and the steps that each got. A recall of None is a divergence."""

    def train(rate, step):
        value = recall(rate, step)
        loss = math.nan if value is None else 1 - value
        return Point(step, 0, loss, 0 if on_loss else value or 0, rate, 0)

    best, trials = search(recipe(lr="tune", steps=1000), on_loss, train)
    return best, {rate: point.step for rate, point in trials.items()}


@given(st.sampled_from(GRID), st.booleans())
def test_it_finds_a_peak_inside_or_outside_the_grid_and_tries_both_its_neighbours(peak, on_loss):
    best, steps = searched(lambda rate, _: 0.9 - 0.1 * abs(math.log(rate / peak)), on_loss)
    assert best == peak and min(steps) < peak < max(steps)
    assert sorted(steps.values())[-3:] == [200, 600, 600]
    assert peak != 3e-3 or sum(steps.values()) == 1400


def test_a_tie_goes_to_the_lower_rate_and_does_not_widen_the_grid():
    assert searched(lambda rate, _: 0.5 + rate / 2)[0] == 1e-3
    best, steps = searched(lambda rate, step: 1.0 if rate * step > 1 else 0.5 + 10 * rate)
    assert best == 3e-3 and len(steps) == 3  # the highest solves it first, and is not preferred


def test_a_rate_that_diverges_never_wins_however_well_it_began():
    assert searched(lambda rate, step: None if rate * step > 1 else min(0.9, 200 * rate))[0] == 1e-3
    assert searched(lambda rate, _: None if rate > 2e-4 else 1000 * rate)[0] == 1e-4


@pytest.mark.parametrize(
    "recalls",
    [
        {1e-3: (0.2, 0.4), 3e-3: (0.4, 0.6), 1e-2: (0.37, 0.9), 3e-2: (0.385, 0.5)},
        {1e-3: (0.0, 0.4), 3e-3: (0.0, 0.5), 1e-2: (0.0, 0.9), 3e-2: (0.0, 0.1)},
    ],
)
def test_a_slow_starter_is_lost_neither_to_a_widening_nor_to_an_early_tie(recalls):
    assert searched(lambda rate, step: recalls[rate][step > 200])[0] == 1e-2


def test_the_widening_ends():
    best, steps = searched(lambda rate, _: 0.5 + 0.02 * math.log(rate))
    assert best == max(steps) == 1 and len(steps) == 7


@pytest.mark.usefixtures("in_process")
def test_all_seeds_share_one_choice_that_none_of_them_and_no_test_row_took_part_in(
    cli, monkeypatch
):
    fit, calls = training.fit, []

    def watched(model, curriculum, *rest):
        fitted = fit(model, curriculum, *rest)
        calls.append((curriculum.seed, curriculum.recipe.lr, fitted.test is not None))
        return fitted

    monkeypatch.setattr(training, "fit", watched)
    command = ["train", "-m", *TUNED, "train.tune_rates=[1e-2,1e29]", "hydra/launcher=basic"]
    assert "2 runs" in cli(*command, "seed=0,1").out
    trials = len(calls) - 2
    cli(*command, "seed=0,1,2")
    (lr,) = {record["lr"] for record in results()}
    assert {(seed, tested) for seed, _, tested in calls[:trials]} == {(TUNING_SEED, False)}
    assert calls[trials:] == [(seed, lr, True) for seed in range(3)] and lr < 1
    assert results()[0]["tuning"][-1] == {"lr": 1e29, "steps": 1, "stage": 1, "diverged": True}

    cli("train", *TUNED, f"train.lr={lr}", "runs_dir=plain")
    tuned = next(record for record in results() if record["seed"] == 0)
    assert results("plain")[0]["test_loss"] == tuned["test_loss"]


@pytest.mark.parametrize("step", [1, 4, 8])
def test_tuning_that_is_stopped_goes_on_to_the_same_end(cli, step):
    cli("train", *TUNED, "runs_dir=whole")
    with stop_after(step):
        assert cli("train", *TUNED).code == 130
    assert "tuned rate" in cli("train", *TUNED).out
    assert numbers("runs") == numbers("whole") and not [*Path("runs").glob("*/tuning/*/*.pt")]
