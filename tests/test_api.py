import json
import shutil
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pandas as pd
import pytest
import torch
from conftest import TINY, results, stop_after, write

from zoology_bench import InputError, RunFailed, load_curves, load_run, sweep, train


def test_a_run_comes_back_with_the_model_that_gave_its_score(cli):
    run = train(*TINY, "model=hybrid", "train.steps=30", "train.lr=1e-2")
    again = load_run(str(run.path))
    rows = again.task.draw("test", 64)
    logits = again.model(torch.tensor(rows.inputs))
    loss = torch.nn.functional.cross_entropy(logits.mT, torch.tensor(rows.targets))
    assert loss.item() == pytest.approx(run.record.test_loss, rel=1e-5)
    assert again.record["task.seq_len"] == again.config["task"]["seq_len"] == again.task.seq_len
    assert json.loads((run.path / "result.json").read_text()).items() <= dict(run.record).items()
    assert "Reusing" in cli("train", *TINY, "model=hybrid", "train.steps=30", "train.lr=1e-2").out


@pytest.mark.usefixtures("in_process")
def test_a_sweep_returns_its_grid_and_the_curves_join_its_settings(capsys):
    words = *TINY, "train.valid_every=2", "hydra/launcher=basic"
    runs = sweep(*words, "model=attention,gla", "seed=0,1", quiet=True)
    assert capsys.readouterr().out == "" and Path("runs/default/report/index.html").exists()
    grid = [(run.record.model, run.record.seed) for run in runs]
    assert grid == [("attention", 0), ("attention", 1), ("gla", 0), ("gla", 1)]
    with stop_after(3), pytest.raises(KeyboardInterrupt):
        train(*words[:-1], "seed=7")

    curves = load_curves("runs")
    assert curves.groupby("seed").step.apply(sorted).to_dict() == {
        0: [2, 2, 4, 4], 1: [2, 2, 4, 4], 7: [2],
    }  # fmt: skip
    one = curves.query("model == 'gla' and seed == 1")
    stored = pd.read_csv(runs[3].path / "metrics.csv")
    assert one.valid_loss.tolist() == pytest.approx(stored.valid_loss.tolist())
    assert set(curves["train.lr"]) == {3e-3} and one.lr.tolist() == pytest.approx(
        stored.lr.tolist()
    )
    assert len(load_curves("runs/default/report")) == 8


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["seed=0,1"], r"call sweep\(\)"),
        (["experiment=quickstart"], r"Call sweep\(\)"),
        ([["seed=0"]], "each setting as text"),
        (["model.mixers.attention._target_=__main__.Mine"], "a file of its own"),
    ],
)
def test_bad_input_raises(words, message):
    with pytest.raises(InputError, match=message):
        train(*words)


def test_a_failure_names_the_users_line_in_the_checks_and_in_training(user_mixer):
    source = user_mixer("self.w(x) + (x[:1, :, :2] if len(x) == 5 else 0)")
    line = len(source.read_text().rstrip().splitlines())
    with pytest.raises(RunFailed, match=f"size of tensor a.*{source.name}:{line}, in forward"):
        train("--config-dir", ".", "model=mine", *TINY, "train.batch_size=5")
    source.write_text(source.read_text().replace("== 5", "> 0"))
    with pytest.raises(InputError, match=f"Layer 1.*{source.name}:{line}, in forward: return"):
        train("model=mine", *TINY, config_dir=".")


def output(run):
    return run.model.layers[0].mixer(torch.zeros(1, 4, 16)).unique().item()


def test_each_call_trains_the_code_that_is_on_disk_now(user_mixer, monkeypatch):
    source = user_mixer("0 * self.w(x) + LEVEL")
    source.write_text("from far_helper import LEVEL\n" + source.read_text())
    helper, backup = write("lib/far_helper.py", "LEVEL = 1"), write("backup", "LEVEL = 3")
    monkeypatch.syspath_prepend("lib")
    words = "model=mine", *TINY
    assert output(train(*words, config_dir=".")) == 1
    helper.write_text("LEVEL = 2")
    assert output(train(*words, config_dir=".")) == 2
    backup.replace(helper)  # with its older time
    assert output(first := train(*words, config_dir=".")) == 3

    shutil.copytree("models", "other/models")
    write(f"other/{source.name}", source.read_text().replace("+ LEVEL", "- LEVEL"))
    assert output(train(*words, config_dir="other")) == -3
    assert output(load_run(first.path)) == 3 and len(results()) == 4


@pytest.mark.slow
def test_a_script_needs_no_main_guard_and_may_change_its_folder_between_sweeps():
    script = f"""
        import os
        from zoology_bench import sweep

        print("started")
        for folder in "ab":
            os.mkdir(folder), os.chdir(folder)
            sweep(*{TINY}, "seed=0,1", "hydra.launcher.n_jobs=2", quiet=True)
    """
    done = subprocess.run([sys.executable, write("study.py", script)], capture_output=True)
    assert (done.stdout, done.stderr) == (b"started\n", b"")
    assert [r["status"] for r in results("a/runs") + results("a/b/runs")] == ["finished"] * 4


@pytest.mark.slow
def test_a_notebook_shows_bars_and_no_warnings():
    code = f"from zoology_bench import *\nrun = train(*{TINY})\nsweep(*{TINY}, 'seed=1,2')"
    book = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    nbclient.execute(book)
    streams = [output for output in book.cells[0].outputs if output.output_type == "stream"]
    text = "".join(stream.text for stream in streams)
    assert {stream.name for stream in streams} == {"stdout"}
    assert "4/4" in text and "2/2" in text and "test recall" in text and len(results()) == 3
