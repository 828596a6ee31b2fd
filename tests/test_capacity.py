"""The ladder, the capacity that is read from it, and how a report shows it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import cells_of, results
from hypothesis import given
from hypothesis import strategies as st
from test_report import run, store
from test_training import recipe

from zoology_bench import load_model
from zoology_bench.report import drawing
from zoology_bench.report.ladder import capacity_table, conclusion, ladder_charts
from zoology_bench.tasks import IGNORE, MQARLadder
from zoology_bench.training import testing
from zoology_bench.training.capacity import capacity
from zoology_bench.training.outcome import Point, capacity_growth, judge
from zoology_bench.training.scoring import score, score_reader

LOADS = [*range(1, 65)]
BRIEF = "task=mqar_ladder task.vocab_size=32 task.max_pairs=6 model.d_model=16 logger=none"
BRIEF += " train.batch_tokens=768 train.valid_examples=200 train.test_examples=400"


def falling(pairs):
    """Recall that is linear in log pairs, and 0.9 at that many."""
    recall = np.clip(0.9 - 0.1 * np.log(np.array(LOADS) / pairs), 0, 1)
    return {"value": LOADS, "recall": recall.tolist(), "n": [600] * len(LOADS)}


@given(st.floats(1, 63.9))
def test_capacity_is_where_recall_falls_through_the_threshold(pairs):
    assert capacity(falling(pairs)) == (pytest.approx(pairs), False)


def test_the_ends_of_the_ladder_and_a_recall_that_recovers():
    assert capacity(falling(100)) == (64, True) and capacity(falling(0.5)) == (0, False)
    assert capacity({"value": [1, 4, 8], "recall": [1, 0.8, 1]}) == (pytest.approx(2), False)


def test_every_load_is_scored_on_as_many_answers_and_as_in_a_row_of_its_own_length():
    task = MQARLadder()
    rows = task.draw("test", 3000)
    assert ((rows.targets != IGNORE).sum(1) == rows.slices["load"].max(1)).all()
    model = load_model("hyena", task, d_model=8).eval()
    by_load = score(model, rows).slices["load"]
    assert by_load["value"] == LOADS and 550 < min(by_load["n"]) < max(by_load["n"]) < 700
    for load in (1, 7, 64):
        own = rows.rows(rows.slices["load"].max(1) == load)
        logits = model(torch.tensor(own.inputs))
        loss = torch.nn.functional.cross_entropy(logits.mT, torch.tensor(own.targets))
        assert by_load["loss"][load - 1] == pytest.approx(loss.item(), abs=1e-4)


def test_above_64_pairs_a_few_loads_in_each_doubling_get_all_the_answers():
    loads = MQARLadder(1024, 300).draw("test", 3000).slices["load"]
    values, answers = np.unique(loads[loads > 0], return_counts=True)
    assert [*values[:66]] == [*LOADS, 70, 76] and [*values[-3:]] == [256, 279, 300]
    assert answers[64:].min() > 2000


def test_a_memory_of_the_last_ten_pairs_has_the_capacity_that_arithmetic_gives(monkeypatch):
    def read(batch):
        given = torch.zeros_like(batch.targets)
        for row, (inputs, at) in enumerate(zip(batch.inputs.tolist(), batch.at, strict=True)):
            context = inputs[: 2 * len(at)][-20:]
            table = dict(zip(context[::2], context[1::2], strict=True))
            given[row] = torch.tensor([table.get(inputs[place], 0) for place in at.tolist()])
        return given, torch.zeros(given.shape)

    monkeypatch.setattr(testing, "score", lambda _, rows: score_reader(read, rows, 64, 2**13))
    task = MQARLadder(64, 16)
    by_load = testing.score_test(None, task, task.draw("test", 2000)).slices["load"]
    assert by_load["recall"] == pytest.approx([min(1, 10 / n) for n in range(1, 17)], abs=1e-4)
    assert capacity(by_load).pairs == pytest.approx(10 / 0.9, abs=0.01)
    assert [n > 4000 for n in by_load["n"]] == [load == 11 for load in range(1, 17)]


@pytest.mark.parametrize(("growth", "outcome"), [(1.0, "plateau"), (1.3, "improving")])
def test_growth_is_for_each_doubling_and_leaves_out_the_cooldown(growth, outcome):
    def point(step):
        pairs = 5 * growth ** np.log2(step / 1000) * (2 if step > 1600 else 1)
        return Point(step, 1, 1, 0.5, 0, 0, {}, 7, pairs, False)

    curve = [*map(point, range(200, 2001, 200))]
    assert capacity_growth(curve) == pytest.approx(growth)
    assert judge(curve, recipe(), "capacity") == outcome


def test_a_run_that_tops_the_ladder_says_at_least_and_evaluate_agrees(cli):
    done = cli("train", *BRIEF.split(), "model=hybrid", "train.lr=1e-2", "train.steps=400")
    (record,) = results()
    assert (record["capacity"], record["capacity_at_least"]) == (6, True)
    assert record["outcome"] == "solved" and "at least 6 pairs" in done.out
    assert "at least 6 pairs" in cli("evaluate", "runs/default").out
    assert cli("inspect", next(Path("runs/default").iterdir()), "--rows", 40).code == 0


def test_a_run_that_never_passes_a_stage_is_stalled_and_has_no_capacity(cli):
    done = cli("train", *BRIEF.split(), "model=s4d", "train.steps=40")
    (record,) = results()
    assert (record["outcome"], record["capacity"]) == ("stalled", None)
    assert "none: the run stalled" in done.out and "stalled" in cli("evaluate", "runs/default").out


def test_a_ladder_is_not_recorded_as_compiled_when_no_step_would_be(cli):
    assert "rows of one shape" in cli("train", *BRIEF.split(), "backend=compiled").err


def climbed(model, d, pairs, seed=0, **more):
    by_load = falling(pairs)
    held, at_least = capacity(by_load)
    ladder = {"task": "mqar_ladder", "criterion": "capacity", "slices": {"load": by_load}}
    scores = {"capacity": held, "capacity_at_least": at_least}
    return run(model, d, seed=seed, test=0.5) | ladder | scores | more


RUNS = [
    *(climbed("attention", d, 10_000) for d in (8, 16)),
    *(climbed("base_conv", 16, pairs, seed) for seed, pairs in enumerate([4, 5])),
    climbed("base_conv", 16, 1, 2, outcome="stalled", capacity=None, capacity_at_least=None),
    climbed("hyena", 32, 3),
    climbed("hyena", 32, 3, 1, status="diverged", outcome=None, capacity=None, slices={}),
]


def test_the_table_and_the_figure_mark_bounds_and_leave_out_stalled_seeds():
    cells = cells_of(RUNS)
    words = capacity_table(cells).words
    assert words.capacity.tolist() == ["at least 64", "at least 64", "4.5", "1.5"]
    assert words.seeds.tolist()[2:] == ["4.0, 5.0, stalled", "3.0, diverged"]
    assert conclusion(cells).endswith("with up to 10,240, the best holds 1.5.")
    assert conclusion(cells_of(RUNS[:4])) == (
        "Attention holds at least 64 key-value pairs with 640 parameters; "
        "of the gated convolutions, with up to 2,560, the best holds 4.5."
    )
    assert not conclusion(cells_of([*RUNS, climbed("hyena", 8, 3, **{"train.steps": 9})]))
    chart = ladder_charts(cells, None)[0]
    figure = drawing.draw(chart, list(chart.panels))
    assert figure.axes[0].lines[0].get_xydata().tolist() == [[640, 1], [2560, 1]]
    assert figure.axes[1].lines[0].get_xydata().tolist() == [[640, 64], [2560, 64]]
    assert any("at least" in text.get_text() for text in figure.legends[0].texts)


def test_the_report_shows_recall_at_the_chosen_load_and_ends_with_its_conclusion(cli):
    store(*RUNS)
    done = cli("report", "runs", "--load", 8, "model=attention,base_conv", "seed=0")
    assert done.out.splitlines()[-2].startswith("Attention holds at least 64")
    summary = pd.read_csv("runs/report/summary.csv").set_index("model")
    assert summary.test_recall["base_conv"] == pytest.approx(0.9 - 0.1 * np.log(2))
    drawn = {path.stem for path in Path("runs/report").glob("*.png")}
    assert drawn >= {"gap", "capacity_vs_params", "capacity_vs_state", "recall_by_load"}
    assert "was not scored at that load" in cli("report", "runs", "--load", 65).err
