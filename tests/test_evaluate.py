import json
import sys
from pathlib import Path

import pandas as pd
import pytest
from conftest import BRIEF, TINY, results, write
from test_datasets import ROWS, lines


@pytest.fixture
def trained(cli):
    def train(*words):
        cli("train", *TINY, *words)
        return next(Path("runs/default").iterdir())

    return train


def test_the_trained_setting_gives_the_recorded_score_and_others_reach_the_report(cli, trained):
    folder = trained()
    assert cli("evaluate", folder, "task.seq_len=16,64", "task.num_pairs=2,4").code == 0
    scores = [json.loads(path.read_text()) for path in (folder / "evaluations").iterdir()]
    losses = {(s["task.seq_len"], s["task.num_pairs"]): s["test_loss"] for s in scores}
    assert len(set(losses.values())) == 4 and losses[16, 2] == results()[0]["test_loss"]

    cli("report", "runs")
    assert len(pd.read_csv("runs/report/evaluations.csv")) == 4
    assert all(Path(f"runs/report/recall_vs_{x}.pdf").exists() for x in ("length", "load"))


@pytest.mark.parametrize("setting", ["model=hyena", "model=base_conv", "model.positions=learned"])
def test_a_model_that_cannot_take_the_length_says_so(cli, trained, setting):
    done = cli("evaluate", trained(setting).parent, "task.seq_len=8,32")
    assert done.code == 1 and "cannot take 32 tokens" in done.err
    assert "task.seq_len=8: test recall" in done.out


def test_bad_input(cli, trained):
    folder = trained()
    assert "task.* settings only" in cli("evaluate", folder, "model.d_model=8").err
    assert "cannot change" in cli("evaluate", folder, "task.vocab_size=64").err
    assert "Did you mean 'task.seq_len'" in cli("evaluate", folder, "task.seqlen=8").err
    assert "is not a run" in cli("evaluate", ".").err
    checkpoint = folder / "checkpoint.pt"
    checkpoint.write_bytes(checkpoint.read_bytes()[:999])
    assert "it is damaged" in cli("evaluate", folder).err
    config = folder / "config.yaml"
    config.write_text(config.read_text().partition("trainer:")[0])
    assert "config.yaml is damaged" in cli("evaluate", folder).err


def test_changed_code_is_accepted_only_if_it_gives_the_recorded_validation_loss(cli, trained):
    folder = trained()
    record = results()[0] | {"code": "older"}
    (folder / "result.json").write_text(json.dumps(record))
    assert cli("evaluate", folder).code == 0
    (folder / "result.json").write_text(json.dumps(record | {"valid_loss": 1.0}))
    assert "The code has changed" in cli("evaluate", folder).err


def test_a_run_opens_after_its_code_and_data_have_moved(cli, user_mixer, tmp_path, monkeypatch):
    Path("before").mkdir()
    monkeypatch.chdir("before")
    module = user_mixer("self.w(x)")
    write("data/rows.jsonl", lines(ROWS))
    cli("train", "-cd", ".", "model=mine", "task=dataset", "task.path=data/rows.jsonl", *BRIEF)
    score = f"test recall {results()[0]['test_recall']:.4f}"
    monkeypatch.chdir(tmp_path)

    def evaluate(*words):
        sys.modules.pop(module.stem, None)  # as in a new process
        return cli("evaluate", next(Path("after/runs/default").iterdir()), *words)

    Path("before").rename("after")
    assert score in evaluate().out
    Path("after/data").rename("elsewhere")
    assert "Give its new place as --data" in evaluate().err
    Path("code").mkdir()
    Path("after", module).rename(Path("code", module))
    sys.path.remove(str(tmp_path / "after"))
    assert "--config-dir" in evaluate("--data", "elsewhere/rows.jsonl").err
    assert score in evaluate("--data", "elsewhere/rows.jsonl", "--config-dir", "code").out
    other = write("other.jsonl", lines(ROWS[::-1]))
    assert "data has changed" in evaluate("--data", other, "--config-dir", "code").err
