"""What a run or a report calls something is what it is."""

import json
from pathlib import Path

import pytest
from conftest import TINY, cells_of, results, write
from test_report import run
from test_training import recipe

from zoology_bench import load_results, train
from zoology_bench.report import tables
from zoology_bench.training.outcome import Point, judge


@pytest.mark.parametrize(
    "word", ["model.name=hyena", "model.name=Hyena", "model.name=hybrid", "task.name=induction"]
)
def test_a_name_cannot_be_put_on_something_else(cli, word):
    group, name = word.replace(".name", "").lower().split("=")
    assert f"say {group}={name}" in cli("train", *TINY, word).err
    assert not Path("runs").exists()


def test_another_class_under_a_shipped_mixers_name_needs_a_new_name(cli):
    swap = *TINY, "model=hyena", "model.mixers.hyena._target_=zoology_bench.mixers.Attention"
    assert "Give it a new model.name" in cli("check", *swap).err
    assert cli("check", *swap, "model.name=swapped").code == 0


def test_a_new_name_is_free_and_a_shipped_one_on_other_layers_is_no_reference():
    assert train(*TINY, "model.name=baseline").record.model == "baseline"
    train(*TINY, "model=hybrid", "model.sequence=[attention]", "runs_dir=other")
    (cell,) = cells_of(results("other"))
    assert cell.label == "hybrid [attention > attention]"
    (cell,) = cells_of([run(**{"model.sequence": "hyena", "layers": "hyena", "model.n_layers": 1})])
    assert cell.label == "attention [hyena]" and not tables.is_reference(cell)


def test_a_family_is_known_however_it_is_typed(cli):
    assert train(*TINY, "model.family='State Space'").record.family == "state_space"
    assert "Did you mean 'hybrid'" in cli("train", *TINY, "model.family=hybird").err
    write("old/a/result.json", json.dumps(run("mine", family="Hybrid")))
    assert load_results("old").family.tolist() == ["hybrid"]


def test_a_memorised_training_set_is_overfit_and_is_not_told_to_train_longer(cli):
    done = cli("train", *TINY, "train.examples=8", "train.steps=80", "train.lr=2e-2")
    (record,) = results()
    assert record["outcome"] == "overfit" and record["train_recall"] > 0.9 > record["test_recall"]
    assert "more data" in done.out and "train.steps" not in done.out.partition("outcome")[2]


@pytest.mark.parametrize(
    ("valid", "on_training", "outcome"),
    [(0.3, 0.33, "plateau"), (0.3, 0.5, "overfit"), (0.95, 1, "overfit"), (0.95, 0.96, "plateau")],
)
def test_the_lead_of_the_training_rows_decides(valid, on_training, outcome):
    curve = [Point(step, 0, 1, valid, 0, 0) for step in range(100, 2001, 100)]
    assert judge(curve, recipe(steps=2000), train_recall=on_training) == outcome


def test_a_low_stop_is_neither_solved_nor_a_failure_to_reach_a_higher_threshold(cli):
    assert judge([Point(50, 0, 1, 0.31, 0, 0)], recipe(stop_at=0.3)) == "stopped"
    low = {"train.stop_at": 0.3, "steps": 50, "outcome": "solved"}  # as the first release wrote it
    write("runs/a/result.json", json.dumps(run(test=0.31, **low)))
    assert load_results("runs").outcome.tolist() == ["stopped"]
    cli("report", "runs")
    headline = Path("runs/report/headline.md").read_text()
    assert "unknown: stopped at recall 0.3" in headline and "not reached" not in headline


@pytest.mark.parametrize(
    "setup",
    [
        "self.gain = nn.Parameter(torch.ones(int(open('n').read())))",
        "self.gain = torch.tensor(float(open('n').read()))",
        "self.gain = np.loadtxt('n', ndmin=1)",
        "self.gain = np.int64(open('n').read())",
        "self.gain = torch.ones(()); n = int(open('n').read()); self.w = nn.Dropout(1 / n)",
    ],
)
def test_a_run_is_not_reused_or_pooled_once_a_file_has_changed_its_model(cli, user_mixer, setup):
    user_mixer("self.w(x) * self.gain.sum()", setup=setup)
    command = "train", "--config-dir", ".", "model=mine", *TINY
    write("n", "2")
    cli(*command)
    assert "Reusing" in cli(*command).out
    write("n", "3")
    assert "a file that it reads" in " ".join(cli(*command).out.split())
    assert len({cell.label for cell in cells_of(results())}) == 2
