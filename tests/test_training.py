from itertools import islice

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from conftest import ROOT
from torch import nn

from zoology_bench import load_model
from zoology_bench.config.catalog import read_yaml
from zoology_bench.tasks import IGNORE, MQAR, Examples
from zoology_bench.training.batches import TrainingData
from zoology_bench.training.optimizer import parameter_groups
from zoology_bench.training.outcome import Point, judge
from zoology_bench.training.recipe import Recipe
from zoology_bench.training.scoring import score


def recipe(**settings):
    return Recipe(**read_yaml(ROOT / "configs/train.yaml")["train"] | settings)


def training_batches(task, recipe, seed, start=0):
    return (batch for batch, _ in TrainingData(task, recipe, seed).batches(start))


def rows(batches):
    return [tuple(row) for batch in batches for row in batch.inputs.tolist()]


@pytest.mark.parametrize("examples", [None, 150])
def test_a_batch_depends_on_the_seed_and_the_step_alone(examples):
    def stream(seed, start, n):
        return rows(islice(training_batches(MQAR(), recipe(examples=examples), seed, start), n))

    assert stream(0, 0, 40)[-len(tail := stream(0, 31, 9)) :] == tail
    assert stream(1, 31, 9) != tail


def test_fresh_batches_never_repeat_or_meet_held_out_data():
    seen = [
        row
        for seed in range(4)
        for row in rows(islice(training_batches(MQAR(), recipe(), seed), 40))
    ]
    seen += [tuple(row) for split in ("valid", "test") for row in MQAR().draw(split, 2048).inputs]
    assert len(set(seen)) == len(seen)


def test_a_fixed_set_is_seen_whole_in_a_new_order_each_epoch():
    batches = training_batches(MQAR(), recipe(examples=150, batch_size=64), seed=0)
    first, second = rows(islice(batches, 3)), rows(islice(batches, 3))
    assert len(set(first)) == 150 and set(first) == set(second) and first != second


def test_score_equals_plain_accuracy_and_cross_entropy_when_rows_have_unequal_answers():
    task, rng = MQAR(vocab_size=8, seq_len=12, num_pairs=2), np.random.default_rng(0)
    inputs, targets, kind = rng.integers(0, 8, (3, 900, 12))
    targets[rng.random(targets.shape) < 0.8] = IGNORE
    model = load_model("attention", task, d_model=8, dropout=0.5)
    scored = score(model, Examples(inputs, targets, {"kind": kind}))
    assert model.training

    logits = model.eval()(torch.tensor(inputs))
    right = logits.argmax(-1).numpy() == targets
    assert scored.recall == pytest.approx(right[targets != IGNORE].mean())
    assert scored.loss == pytest.approx(F.cross_entropy(logits.mT, torch.tensor(targets)).item())
    by_kind = [right[(targets != IGNORE) & (kind == value)].mean() for value in range(8)]
    assert scored.slices["kind"]["recall"] == pytest.approx(by_kind, abs=1e-5)


def test_a_module_chooses_its_own_learning_rate_and_decay():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    model[1].optimizer_settings = lambda: {"weight": {"lr_scale": 10, "weight_decay": 0}}
    groups = parameter_groups(model, recipe(lr=1.0, weight_decay=0.1))
    found = {w: (group["lr"], group["weight_decay"]) for group in groups for w in group["params"]}
    assert [found[w] for w in model.parameters()] == [(1, 0.1), (1, 0), (10, 0), (1, 0)]


def test_the_schedules():
    def factors(schedule, warmup, steps):
        return [*map(recipe(steps=100, warmup_steps=warmup, schedule=schedule).lr_factor, steps)]

    assert factors("trapezoid", 10, [0, 9, 80, 90, 100]) == pytest.approx([0.1, 1, 1, 0.5, 0])
    assert factors("cosine", 0, [0, 50, 100]) == pytest.approx([1, 0.5, 0])


@pytest.mark.parametrize(
    ("recall", "loss", "outcome"),
    [
        (lambda t: t, lambda t: 1 - t, "solved"),
        (lambda t: min(t, 0.25), lambda t: 1.4, "plateau"),
        (lambda t: 0.5 + 0.02 * (t > 0.9), lambda t: 1 - 0.1 * (t > 0.9), "plateau"),  # cooldown
        (lambda t: 0.5 * t, lambda t: 1.0, "improving"),
        (lambda t: 0.25, lambda t: 3 - t, "improving"),  # the loss moves first
        (lambda t: 0.25 + 0.3 * (t > 0.9), lambda t: 1.0, "improving"),  # a late take-off
    ],
)
def test_outcomes(recall, loss, outcome):
    curve = [Point(s, 0, loss(s / 2000), recall(s / 2000), 0, 0) for s in range(100, 2001, 100)]
    assert judge(curve, recipe(steps=2000)) == outcome


def test_a_run_that_barely_left_its_warm_up_is_no_plateau():
    assert judge([Point(s, 9, 9, 0, 0, 0) for s in range(1, 11)], recipe(steps=10)) == "improving"
