"""The shipped results, and a user's runs among them."""

import json
from itertools import product
from pathlib import Path

import pandas as pd
import pytest
from conftest import MODELS, cells_of, results
from test_experiments import configs
from test_report import store

from zoology_bench.records.record import flat_settings
from zoology_bench.records.results import read_results
from zoology_bench.report.leaderboard import PROTOCOL, SHIPPED, board, board_table

RECORDS = [record.flat() for record in read_results(SHIPPED).records]


def yours(**changes):
    """DeltaNet's runs, as if they were a user's."""
    named = {"model": "mine", "family": "other", "fingerprint": "mine"}
    return [r | named | changes for r in RECORDS if r["model"] == "deltanet"]


def test_every_model_has_its_runs_under_todays_protocol():
    found = board(cells_of(RECORDS))
    assert sorted(found.lines) == MODELS and not found.refused
    assert all([cell["d_model"] for cell in line] == [16, 32] for line in found.lines.values())
    shipped = {(r["model"], r["d_model"], r["lr"], r["seed"]): r for r in RECORDS}
    planned = [*map(flat_settings, configs(PROTOCOL, train_lr=1e-2, seed=0))]
    assert len(planned) == 2 * len(MODELS)
    for run in planned:
        run = {key: value for key, value in run.items() if not key.endswith(".recency")}
        assert run.items() <= shipped[run["model"], run["d_model"], 1e-2, 0].items()


@pytest.mark.usefixtures("in_process")
def test_a_users_model_is_ranked_and_drawn_among_ours(cli):
    store(*yours())
    assert "mine [yours]" in cli("report", "runs").out
    table = pd.read_csv("runs/report/leaderboard.csv").set_index("model")
    assert len(table) == 2 * len(MODELS) + 2
    assert [*table.test_recall["mine [yours]"]] == [*table.test_recall["deltanet"]]
    assert table.place["mine [yours]"].iloc[0] == table.place["deltanet"].iloc[0] > 1
    means = table.test_recall.clip(upper=0.99).groupby("model", sort=False).mean()
    assert (means.diff().dropna() < 1e-7).all()
    assert all(Path(f"runs/report/leaderboard_{x}.png").exists() for x in ("params", "state"))
    packed = Path("runs/report/records.jsonl").read_text().splitlines()
    assert {json.loads(line)["model"] for line in packed} == {"mine"}


@pytest.mark.parametrize(
    ("records", "why"),
    [
        (yours(**{"train.steps": 4000}), "train.steps=4000"),
        (yours(**{"task.base.vocab_size": 32}), "task.base.vocab_size=32"),
        (yours(**{"trainer.gradient_clip_val": 1}), "trainer.gradient_clip_val=1"),
        (yours(**{"model.canon": ""}), "model.canon="),
        (yours(causal=False), "causal=False"),
        (yours(task="mqar"), "task=mqar"),
        (yours(d_model=64), "the widths are [16, 32]"),
        ([r for r in yours() if r["seed"] < 2], "then seeds [1, 2]"),
        (yours() + [r | {"lr": 1e-4, "valid_recall": 0} for r in yours()], "and no more"),
    ],
)
def test_another_protocol_is_not_compared(records, why):
    found = board(cells_of(records))
    assert not found.lines and found.refused and all(why in line for line in found.refused)


def test_seed_0_alone_chooses_the_rate_however_the_other_seeds_do_at_the_others():
    kept = {(r["d_model"], r["lr"], r["seed"]): r for r in yours()}
    perfect = {"valid_recall": 1.0, "test_recall": 1.0}
    grid = [
        kept.get((width, lr, seed), kept[width, lr, 0] | perfect | {"seed": seed})
        for width, lr, seed in product((16, 32), (3e-3, 1e-2, 3e-2), range(3))
    ]
    lines = board(cells_of(grid)).lines
    assert [c.test for c in lines["mine [yours]"]] == [c.test for c in lines["deltanet"]]


def test_one_width_gets_no_place_and_diverged_runs_the_last():
    one = board_table(board(cells_of(r for r in yours() if r["d_model"] == 32))).words.iloc[-1]
    assert [one.model, one.place] == ["mine [yours]", "needs both widths"]
    tries = [(0.003, 0), (0.003, 1), (0.003, 2), (0.01, 0), (0.03, 0)]
    firsts = {r["d_model"]: r for r in yours(status="diverged", slices={})}.values()
    runs = [r | {"lr": lr, "seed": seed} for r in firsts for lr, seed in tries]
    last = board_table(board(cells_of(runs))).numbers.iloc[-1]
    assert [last.model, last.place, last.test_recall] == ["mine [yours]", len(MODELS) + 1, 0]


def test_the_report_says_why_it_does_not_compare(cli):
    store(*yours(**{"train.steps": 4000}))
    assert "the protocol differs" in cli("report", "runs").out
    assert not list(Path("runs/report").glob("leaderboard*"))


@pytest.mark.slow
def test_the_protocol_still_gives_the_shipped_score_and_accepts_a_new_model(cli):
    words = "model=hybrid", "model.name=mine", "model.d_model=32", "hydra/launcher=basic"
    done = cli("train", f"experiment={PROTOCOL}", *words, "logger=none")
    assert "mine [yours]" in done.out and "protocol differs" not in done.out
    (mine,) = cells_of(results())
    _, ours = board(cells_of(RECORDS)).lines["hybrid"]
    gentlest = [cell.by_lr[3e-3][0]["test_recall"] for cell in (mine, ours)]  # no matter of luck
    assert gentlest[0] == pytest.approx(gentlest[1], abs=0.01)
    assert mine["params_total"] == ours["params_total"]
    # The same test rows: they have the same number of answers at each distance.
    assert mine["slices"]["distance"]["n"] == ours["slices"]["distance"]["n"]
