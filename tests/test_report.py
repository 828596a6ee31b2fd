import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from conftest import MODELS, cells_of, write

from zoology_bench import load_results
from zoology_bench.config.catalog import Catalog
from zoology_bench.report import drawing, formats, tables
from zoology_bench.report.charts import charts
from zoology_bench.report.palette import FAMILIES, look

FAMILY = {"attention": "attention", "hyena": "convolution", "base_conv": "convolution"}


def run(model="attention", d=16, lr=1e-3, seed=0, valid=None, test=1.0, **more):
    return {
        "format": 1,
        "status": "finished",
        "outcome": "solved" if test >= 0.99 else "plateau",
        "model": model,
        "family": FAMILY.get(model, model),
        "task": "mqar",
        "task.seq_len": 16,
        "train.steps": 100,
        "code": "a",
        "causal": True,
        "seed": seed,
        "lr": lr,
        "d_model": d,
        "params_total": 10 * d * d,
        "params_non_embedding": d**3,
        "state_bytes": 8 * d,
        "valid_recall": test if valid is None else valid,
        "test_recall": test,
        "chance": 0.01,
        "guessing": 0.25,
        "slices": {"distance": {"value": [2, 4, 6], "recall": [1, 0.5, 0], "n": [100, 25, 75]}},
    } | more


def store(*records):
    for index, record in enumerate(records):
        write(f"runs/m-t-{index}/result.json", json.dumps(record))
        write(f"runs/m-t-{index}/metrics.csv", "step,valid_recall\n50,0.25\n100,0.5\n")


def headline(*records):
    table = tables.headline(cells_of(records), 0.99)
    return table.numbers.set_index("model"), table.words.set_index("model")


def test_validation_chooses_the_learning_rate_even_when_test_disagrees():
    (cell,) = cells_of([run(lr=1, valid=0.6, test=0.3), run(lr=2, valid=0.5, test=0.9)])
    assert (cell.lr, cell.test.mean, cell.edge) == (1, 0.3, "lowest")


def test_a_lucky_seed_that_only_one_rate_has_does_not_choose():
    runs = [run(lr=1, test=0.4), run(lr=1, seed=1), run(lr=2, test=0.5), run(lr=3, test=0.1)]
    (cell,) = cells_of(runs)
    assert (cell.lr, cell.edge) == (2, "")


def test_the_interval_is_that_of_the_seeds_and_a_copied_run_is_not_another_seed():
    scores = [0.5, 0.55, 0.62]
    (cell,) = cells_of([run(seed=seed, test=test) for seed, test in enumerate(scores)] * 2)
    assert len(cell.runs) == 3
    assert (cell.test.low, cell.test.high) == (0.5, 0.62)
    chart = next(c for c in charts([cell]) if c.name == "recall_vs_params")
    _, dots, *_ = drawing.draw(chart, list(chart.panels)).axes[0].lines
    assert list(dots.get_ydata()) == scores


def test_in_a_grid_of_rates_a_tie_goes_to_the_lower_and_never_to_one_that_diverged():
    assert cells_of([run(lr=1, valid_loss=0.2), run(lr=2, valid_loss=0.1)])[0].lr == 1
    assert cells_of([run(lr=1, status="diverged"), run(lr=2, test=0, valid_loss=9)])[0].lr == 2


def test_a_diverged_seed_counts_as_zero_and_a_failed_one_is_left_out():
    nothing = {"valid_recall": None, "test_recall": None, "outcome": None}
    runs = [
        run(),
        run(seed=1, status="diverged", **nothing),
        run(seed=2, status="failed", **nothing),
    ]
    row = tables.summary(cells_of(runs)).numbers.iloc[0]
    assert (row.test_recall, row.seeds, row.solved_share, row.diverged) == (0.5, 2, 0.5, 1)


@pytest.mark.parametrize(
    "difference",
    [
        {"task.seq_len": 32},
        {"train.steps": 9},
        {"code": "b"},
        {"backend": "fla-core"},
        {"causal": False},
        {"model.x": 1},
    ],
)
def test_runs_that_differ_in_anything_else_are_neither_pooled_nor_named_alike(difference):
    first, second = cells_of([run(), run(seed=1, **difference)])
    assert (first.setting, first.label) != (second.setting, second.label)


def test_the_headline():
    numbers, words = headline(
        *(run("attention", d, test=t) for d, t in [(8, 0.3), (16, 1), (32, 1)]),
        *(run("base_conv", d, test=t) for d, t in [(16, 0.2), (32, 0.6), (64, 0.995)]),
        *(run("hyena", d, test=t) for d, t in [(16, 0.4), (32, 0.5)]),
        *(run("hybrid", d, test=t) for d, t in [(16, 0.7), (32, 1)]),
        run("memory", 32),
    )
    assert numbers.multiple.dropna().to_dict() == {
        "attention": 1,
        "base_conv": 16,
        "hybrid": 4,
        "memory": 4,
    }
    assert numbers.multiple_non_embedding["base_conv"] == 64
    assert numbers.gap_closed.dropna().to_dict() == {
        "hybrid": pytest.approx((0.3 + 0.4) / (0.6 + 0.4))
    }
    assert words.parameters["hyena"] == "not reached"
    assert words.parameters["base_conv"] == "40,960 (16.0x)"
    assert words["fell short at"].to_dict() == {
        "attention": "640 (0.300)",
        "base_conv": "10,240 (0.600)",
        "hyena": "10,240 (0.500)",
        "hybrid": "2,560 (0.700)",
        "memory": "none smaller",
    }


def test_the_gap_is_measured_between_equal_budgets():
    longer = run("hyena", test=0.9, **{"train.steps": 9000})
    numbers, _ = headline(run(), run("hyena", test=0.2), longer, run("hybrid", test=0.6))
    assert numbers.gap_closed.dropna().tolist() == [pytest.approx(0.5)]


def test_a_setting_that_follows_the_width_does_not_split_a_line():
    cells = cells_of(run("gru", d, **{"model.mixers.gru.hidden": 2 * d}) for d in (8, 16))
    assert [cell.label for cell in cells] == ["gru", "gru"]


def test_a_stack_too_shallow_for_its_name_says_so():
    shallow = {"model.n_layers": 1, "model.sequence": "conv,attention", "layers": "conv"}
    assert cells_of([run("hybrid", **shallow)])[0].label == "hybrid [only conv]"


def test_a_diverged_seed_counts_as_zero_on_other_settings_too():
    evaluated = run(evaluations=[{"task.seq_len": 32, "test_recall": 0.8}])
    table = tables.evaluations(cells_of([evaluated, run(seed=1, status="diverged")]))
    assert table.numbers.test_recall.tolist() == [0.4]


@pytest.mark.parametrize(
    "damage",
    [{"slices": None}, {"slices": {"x": {"value": [1]}}}, {"valid_loss": "low"}, {"model.x": []}],
)
def test_a_record_with_a_malformed_part_is_skipped(damage):
    store(run(), run(seed=1, **damage))
    with pytest.warns(UserWarning, match="m-t-1"):
        assert load_results("runs").seed.tolist() == [0]


def test_the_figures_plot_the_tables_numbers_with_both_levels():
    by_name = {c.name: c for c in charts(cells_of([run(d=16, test=0.5), run(d=32, test=0.75)]))}
    chart = by_name["recall_vs_params"]
    line, *levels = drawing.draw(chart, list(chart.panels)).axes[0].lines
    assert line.get_xydata().tolist() == [[2560, 0.5], [10240, 0.75]]
    assert sorted(level.get_ydata()[0] for level in levels) == [0.01, 0.25]
    points = next(iter(by_name["recall_by_distance"].panels)).lines[0].points
    assert {x: y.mean for x, y in points.items()} == {2: 1, 5.5: 0.125}


def test_every_shipped_model_has_a_look_of_its_own_in_its_family():
    families = {name: Catalog().entry("model", name).node["family"] for name in MODELS}
    assert all(name in FAMILIES[family][1] for name, family in families.items())
    assert len({look(*pair)["color"] for pair in families.items()}) == len(MODELS)


def test_names_stay_text_in_every_format():
    table = tables.summary(cells_of([run("=1+1"), run("<b>x|$_%")]))
    assert ",'=1+1," in formats.as_csv(table)
    assert r"\<b\>x\|\$\_%" in formats.as_markdown(table)
    assert r"\textless{}b\textgreater{}x\textbar{}\$\_\%" in formats.as_latex(table)


def test_the_report_flags_what_a_reader_must_know_and_its_pack_reports_the_same(cli):
    failed = run(seed=5, status="failed", error="boom")
    store(run(lr=1, test=0.4), run(lr=2, test=0.5, outcome="improving"), run("[red]$x^"), failed)
    write("runs/cut-off-1/result.json", '{"format": 1,')
    write("runs/wrong-type-1/result.json", json.dumps(run() | {"test_recall": "high"}))
    write("runs/from-later-1/result.json", json.dumps(run(format=99)))
    write("runs/not-run-1/config.yaml", "model: {}")
    done = cli("report", "runs")
    shutil.copytree("runs/report", "runs/figures")
    assert done.code == 0
    for flag in (
        "2 is the highest",
        "1 of 1 seeds",
        "boom",
        "not-run-1",
        "cut-off-1",
        "wrong-type-1",
    ):
        assert flag in done.out and flag in Path("runs/report/index.html").read_text()
    assert "[red]$x^" in done.out and "Upgrade zoology-bench" in done.out
    assert (
        len([*Path("runs/report").glob("*.png")]) == len([*Path("runs/report").glob("*.pdf")]) == 7
    )
    with pytest.warns(UserWarning, match="Skipped"):
        assert len(load_results("runs")) == 4

    Path("kept").mkdir()
    shutil.copy("runs/report/records.jsonl", "kept")
    cli("report", "kept", "model=attention")
    whole = pd.read_csv("runs/report/summary.csv").query("model == 'attention'")
    assert pd.read_csv("kept/report/summary.csv").test_recall.tolist() == whole.test_recall.tolist()


def test_a_folder_without_records_is_an_error(cli):
    assert "No readable run records" in cli("report", ".").err
    assert "not a folder" in cli("report", "nowhere").err


@pytest.mark.slow
def test_the_page_in_a_browser_is_self_contained_and_names_stay_text(cli):
    from playwright.sync_api import sync_playwright

    names = ["<b>x", "=1+1", "<script>document.title='taken'</script>"]
    store(*map(run, names))
    cli("report", "runs")
    alone = Path(shutil.copy("runs/report/index.html", "alone.html")).resolve()
    shutil.rmtree("runs")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(alone.as_uri())
        assert requests == [alone.as_uri()]
        assert page.evaluate("[...document.images].map(x => x.naturalWidth > 0)") == [True] * 7
        assert sorted(page.locator(".headline td:first-child").all_inner_texts()) == sorted(names)
        assert page.locator("b, script").count() == 0
