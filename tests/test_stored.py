"""What users stored with a release opens in every later one. Never edit the files in stored/."""

import json
import shutil
import zlib
from pathlib import Path

import pytest
import torch
from conftest import BRIEF, ROOT, results

from zoology_bench import load_results, load_run, load_task, train
from zoology_bench.config.build import build_model
from zoology_bench.records.folder import RunFolder
from zoology_bench.tasks import MQAR
from zoology_bench.training.machine import seeded
from zoology_bench.training.recipe import Recipe

FORMATS = sorted((ROOT / "tests/stored").iterdir())
each_format = pytest.mark.parametrize("stored", FORMATS, ids=lambda path: path.name, indirect=True)
# Exports and architectures have not changed since the first.
first_format = pytest.mark.parametrize("stored", FORMATS[:1], indirect=True)


@pytest.fixture
def stored(request):
    """A copy of the folder, and the run in it."""
    shutil.copytree(request.param, "stored")
    return next(Path("stored/runs").iterdir())


@each_format
def test_a_run_opens_whole_and_its_checkpoint_gives_its_score(cli, stored):
    (record,) = results("stored")
    (row,) = load_results("stored").to_dict("records")
    assert {key: row[key] for key in record} == record
    assert row["curve"]["step"][-1] == record["steps"] and len(row["evaluations"]) == 1
    assert f"test recall {record['test_recall']:.4f}" in cli("evaluate", stored).out
    assert "1 done" in cli("status", "stored/runs").out
    assert "Recall on other settings" in cli("report", "stored/runs").out
    assert cli("inspect", stored).code == 0
    assert train(f"init_from={stored}", *BRIEF[1:]).record.earlier_steps == record["steps"]


@first_format
def test_an_export_opens_whole(cli, stored):
    task = load_task("dataset", path="stored/export")
    assert task.sizes == {"train": 40, "valid": 10, "test": 20} and task.guessing == 0.5
    test = task.split("test")
    assert sorted(test.arrays()) == ["inputs", "roles", "slices.distance", "targets"]
    for inputs, targets in zip(test.inputs, test.targets, strict=True):
        pairs = dict(inputs[:4].reshape(2, 2))
        assert [*targets[targets >= 0]] == [pairs[key] for key in inputs[targets >= 0]]
    assert cli("train", "task=dataset", "task.path=stored/export", *BRIEF).code == 0


@first_format
def test_a_run_from_before_the_curriculum_reads_as_having_none(stored):
    assert load_results("stored")["train.curriculum"].tolist() == ["none"]
    assert Recipe(**RunFolder(stored).read_config()["train"]).curriculum == "none"


def stand_in_weights(shapes):
    """Made from their names, so that a fixture need not hold them."""

    def fill(name, shape):
        place = torch.arange(torch.Size(shape).numel(), dtype=torch.double)
        return (0.3 * (place**2 * 0.37 + zlib.crc32(name.encode()) % 100).sin()).view(shape)

    return {name: fill(name, shape) for name, shape in shapes.items()}


def last_logits(config, shapes):
    model = build_model(config, MQAR(vocab_size=8, seq_len=24, num_pairs=1)).double().eval()
    model.load_state_dict(stand_in_weights(shapes))
    with seeded():
        return model(torch.arange(24)[None] ** 2 % 7)[0, -1].tolist()


@first_format
def test_every_architectures_config_and_weights_mean_what_they_meant(stored):
    for line in Path("stored/models.jsonl").read_text().splitlines():
        model = json.loads(line)
        logits = last_logits(model["config"], model["shapes"])
        assert logits == pytest.approx(model["logits"], abs=1e-5), model["config"]["name"]


@first_format
def test_a_newer_format_is_refused(cli, stored):
    for path, old, new in [
        (stored / "result.json", '"format": ', '"format": 9'),
        (Path("stored/export/README.md"), "format: ", "format: 9"),
    ]:
        path.write_text(path.read_text().replace(old, new))
    for words in [
        ("evaluate", stored),
        ("inspect", stored),
        ("report", "stored/runs"),
        ("status", "stored/runs"),
        ("train", "task=dataset", "task.path=stored/export"),
    ]:
        done = cli(*words)
        assert done.code == 2 and "Upgrade zoology-bench" in done.err, words


def test_a_run_that_names_a_module_by_its_first_path_still_opens(cli):
    run = train("task=compression", *BRIEF)
    for file in (run.path / "config.yaml", run.path / "result.json"):
        file.write_text(file.read_text().replace(".task_layers.", ".ends."))
    assert load_run(run.path).model.before_head is not None
    assert load_results("runs")["task.head"][0] == "zoology_bench.task_layers.Decompressor"
    assert cli("check", "task=compression", "task.head=zoology_bench.ends.Decompressor").code == 0
