from pathlib import Path

import pytest
from conftest import ROOT, TINY, write

from zoology_bench.config.grid import expand
from zoology_bench.config.request import Request
from zoology_bench.config.schema import canonical

GRID = {
    "lr": [1, 2],
    "sizes": [{"length": 64, "pairs": 4}, {"length": 128, "pairs": 8}],
    "models": [{"model": "a"}, {"model": "b", "lr": [3, 4, 5]}],
}


def points(**given):
    return sorted((p["model"], p["lr"], p["length"], p["pairs"]) for p in expand(GRID, given))


def test_a_grid_ties_settings_and_an_entry_has_its_own_axis():
    rates = [("a", 1), ("a", 2), ("b", 3), ("b", 4), ("b", 5)]
    assert points() == [(*rate, *size) for rate in rates for size in [(64, 4), (128, 8)]]


def test_the_command_line_picks_entries_and_replaces_values():
    assert points(model=["b"], length=[128]) == [("b", lr, 128, 8) for lr in (3, 4, 5)]
    assert points(model=["new"], length=[64]) == [("new", 1, 64, 4), ("new", 2, 64, 4)]
    assert points(lr=[9], length=[64]) == [("a", 9, 64, 4), ("b", 9, 64, 4)]


@pytest.mark.slow
@pytest.mark.parametrize("name", [path.stem for path in ROOT.glob("configs/experiment/*.yaml")])
def test_each_model_of_a_shipped_experiment_has_a_valid_config(name):
    request = Request([f"experiment={name}"])
    by_model = {(point.get("model"), point.get("model.name")): point for point in request.points()}
    assert {canonical(request.composer.config(p))["sweep"] for p in by_model.values()} == {name}


def test_one_bad_point_stops_the_sweep_before_any_run(cli):
    done = cli("train", "-m", *TINY, "task.num_pairs=2,9")
    assert done.code == 2 and "In the grid at: task.num_pairs=9" in done.err
    assert not Path("runs").exists()


def test_a_dry_run_prints_the_grid_and_writes_nothing(cli):
    write("experiments/mine.yaml", "grid:\n  model: [attention, hyena]\n  train.lr: [1e-3, 1e-2]")
    done = cli("train", "--config-dir", ".", "experiment=mine", *TINY, "seed=range(3)", "--dry-run")
    assert done.out.count("hyena-mqar-") == 6 and "12 runs in runs/mine" in done.out
    assert not Path("runs").exists()


def test_a_huge_grid_is_refused_at_once(cli):
    assert "the limit is" in cli("train", "-m", "seed=range(1000)", "train.steps=range(1,999)").err
