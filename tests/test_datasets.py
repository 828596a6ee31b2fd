import gzip
import json
import os
import socket
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest
from conftest import BRIEF, results, write

from zoology_bench import load_task
from zoology_bench.errors import InputError
from zoology_bench.tasks import IGNORE
from zoology_bench.tasks.io import export

ROWS = [
    {"input_ids": [i % 7, 1, 2, i][: 2 + i % 3], "targets": [IGNORE, i, 3, 4][: 2 + i % 3]}
    for i in range(30)
]
FEW = "train.examples=40", "train.valid_examples=16", "train.test_examples=16"


@pytest.fixture(autouse=True)
def _no_network(monkeypatch):
    attempts = []

    def refuse(*address, **_):
        attempts.append(address)
        raise OSError("no network in tests")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    yield
    assert not attempts


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def dataset(rows=ROWS, name="rows.jsonl", **settings):
    return load_task("dataset", path=str(write(name, lines(rows))), **settings)


def unpadded(examples):
    lengths = (examples.roles == 0).sum(1)
    assert (examples.targets[examples.roles != 0] == IGNORE).all()
    return [
        {"input_ids": x[:n].tolist(), "targets": y[:n].tolist()}
        for x, y, n in zip(examples.inputs, examples.targets, lengths, strict=True)
    ]


def test_an_export_loads_in_datasets_and_has_the_rows_that_runs_use(cli):
    assert cli("export", "task=mqar", "task.seq_len=32", *FEW, "out=my data, é").code == 0
    stored, task = (
        datasets.load_dataset("my data, é", cache_dir="cache"),
        load_task("mqar", seq_len=32),
    )
    for name, split, n in [
        ("train", "train", 40),
        ("validation", "valid", 16),
        ("test", "test", 16),
    ]:
        assert list(stored[name]["input_ids"]) == task.draw(split, n).inputs.tolist()
        assert list(stored[name]["targets"]) == task.draw(split, n).targets.tolist()
    assert "seq_len: 32" in Path("my data, é/README.md").read_text()
    assert "is not empty" in cli("export", "out=my data, é").err
    assert "out=DIR" in cli("export").err


MIXTURE = (
    "task=mqar_mixture task.base.vocab_size=32 task.train=[{seq_len:8,num_pairs:1},{seq_len:16}] "
    "task.test=[{seq_len:8,num_pairs:2},{seq_len:32}]"
)


@pytest.mark.parametrize(
    "task",
    ["task=mqar_stacked", "task=compression", "task=fact_collision", "task=induction", MIXTURE],
)
def test_an_export_trains_to_the_same_record_as_its_task(cli, task):
    assert cli("export", *task.split(), *FEW, "out=data").code == 0
    cli("train", *task.split(), *BRIEF, *FEW, "runs_dir=direct")
    cli("train", "task=dataset", "task.path=data", *BRIEF, *FEW, "runs_dir=stored")
    (direct,), (stored,) = results("direct"), results("stored")
    for key in ("test_loss", "valid_loss", "slices", "wrong", "chance", "ceiling", "params_total"):
        assert stored[key] == direct[key], key


def test_a_large_export_is_drawn_in_blocks_that_differ(cli, monkeypatch):
    monkeypatch.setattr(export, "BLOCK_TOKENS", 64 * 7)
    monkeypatch.setattr(export, "GROUP_TOKENS", 64 * 3)
    cli("export", *FEW, "out=data")
    assert len({(*row,) for row in pd.read_parquet("data/train.parquet").input_ids}) == 40


def test_a_failed_export_leaves_nothing(cli, monkeypatch):
    monkeypatch.setattr(export, "_card", lambda *_: Path("missing").read_text())
    assert cli("export", *FEW, "out=data").code == 2 and not any(Path().iterdir())


def test_missing_splits_are_cut_from_the_training_rows_once_each_and_always_alike():
    splits = [unpadded(dataset().split(name)) for name in ("train", "valid", "test")]
    assert [*map(len, splits)] == [24, 3, 3]
    assert sorted((row for split in splits for row in split), key=lambda r: r["targets"][1]) == ROWS
    assert unpadded(dataset(name="copy.jsonl").split("test")) == splits[2]
    assert (dataset().vocab_size, dataset().seq_len) == (30, 4)


def test_a_given_test_split_is_scored_whole(cli):
    write("data/train.jsonl", lines(ROWS[:10]))
    write("data/test.jsonl", lines(ROWS[10:]))
    cli("train", "task=dataset", "task.path=data", *BRIEF, "train.test_examples=2")
    assert results()[0]["answers"] == sum(len(row["targets"]) - 1 for row in ROWS[10:])
    assert load_task("dataset", path="data").sizes == {"train": 9, "valid": 1, "test": 20}


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.parquet", lambda path: pd.DataFrame(ROWS).to_parquet(path)),
        ("saved", lambda path: datasets.Dataset.from_list(ROWS).save_to_disk(path)),
        ("A [1] é.JSONL", lambda path: path.write_text(lines(ROWS).replace("\n", "\r\n\r\n"))),
        ("bom.jsonl", lambda path: path.write_text(lines(ROWS), encoding="utf-8-sig")),
        ("floats.jsonl", lambda path: path.write_text(lines(ROWS).replace("]", ".0]"))),
        ("list.json", lambda path: path.write_text(json.dumps(ROWS, indent=1))),
        ("a.jsonl.gz", lambda path: path.write_bytes(gzip.compress(lines(ROWS).encode()))),
    ],
)
def test_the_same_rows_in_another_form_are_the_same_data(name, save):
    save(Path(name))
    assert load_task("dataset", path=name).fingerprint == dataset().fingerprint


def test_a_hub_name_goes_to_datasets_and_a_mistyped_path_does_not(monkeypatch):
    hub = {("owner/name", "small"): {"train": datasets.Dataset.from_list(ROWS)}}
    monkeypatch.setattr(datasets, "load_dataset", lambda *name: hub[name])
    assert load_task("dataset", path="owner/name", subset="small").sizes["train"] == 24
    Path("data").mkdir()
    for path in ("data/typo", "other/rows.jsonl", "typo", "./a/b"):
        with pytest.raises(InputError, match="does not exist"):
            load_task("dataset", path=path)


def test_hugging_face_labels_are_shifted_and_never_taken_for_aligned():
    rows = [{"x": [5, 6, 7][:n], "labels": [IGNORE, 6, 7][:n]} for n in (2, 3, 3, 2)]
    task = dataset(rows, inputs="x", targets="labels", aligned=False)
    targets = np.concatenate([task.split(name).targets for name in ("train", "valid", "test")])
    assert sorted(targets.tolist()) == [[6, IGNORE, IGNORE]] * 2 + [[6, 7, IGNORE]] * 2
    renamed = [{"input_ids": row["x"], "targets": row["labels"]} for row in rows]
    for ambiguous, names in [(rows, {"inputs": "x", "targets": "labels"}), (renamed, {})]:
        with pytest.raises(InputError, match=r"task\.aligned=false"):
            dataset(ambiguous, **names)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "rows.jsonl is empty"),
        ("\n\n", "rows.jsonl"),
        (lines(ROWS) + "\n{broken\n", "Line 32 of rows.jsonl is not JSON"),
        (
            f"\n\n{lines([*ROWS, {'input_ids': [1]}])}",
            "Line 33 of rows.jsonl: 'targets' is missing",
        ),
        (
            lines([*ROWS, {"input_ids": [1], "targets": [float("nan")]}]),
            "Line 31 of rows.jsonl is not JSON: it has NaN",
        ),
        (lines([*ROWS, {"input_ids": [10**23], "targets": [1]}]), "Line 31 of rows.jsonl"),
        (lines(ROWS) + '\n{"targets": [1], "targets": [1]}', "has a key twice"),
        (lines([*ROWS, [1, 2]]), "Line 31 of rows.jsonl is not a JSON object"),
        (
            lines([*ROWS, {"input_ids": [1, "a"], "targets": [1, 2]}]),
            "Line 31 of rows.jsonl: 'input_ids'",
        ),
        (lines([*ROWS, {"input_ids": [1], "targets": 2}]), "Line 31 of rows.jsonl: 'targets' must"),
        (lines(ROWS).replace("targets", "target"), "'targets'. Did you mean 'target'?"),
        (
            lines([*ROWS, {"input_ids": [1, 99], "targets": [1, 2]}]),
            "Line 31 of rows.jsonl: 'input_ids' has 99",
        ),
        (
            lines([{"input_ids": [1, 2], "targets": [1, -1]}, *ROWS]),
            "Line 1 of rows.jsonl: 'targets' has -1",
        ),
        (
            lines([*ROWS, {"input_ids": [1, 2], "targets": [1]}]),
            "Line 31 of rows.jsonl: 'input_ids' is not as long",
        ),
        (lines([*ROWS, {"input_ids": [1, 2]}]), "Line 31 of rows.jsonl: 'targets' is missing"),
        (
            lines([*ROWS, {"input_ids": [1.5], "targets": [2]}]),
            "Line 31 of rows.jsonl: 'input_ids' has 1.5",
        ),
        (
            lines([*ROWS, {"input_ids": [1], "targets": [None]}]),
            "Line 31 of rows.jsonl: 'targets' has nan",
        ),
        (
            lines([{"input_ids": "a b", "targets": [1, 2]}] * 9),
            "'input_ids' must hold a list of token ids",
        ),
        (lines([{"input_ids": [1], "targets": [IGNORE]}] * 9), "'targets' scores nothing"),
        (lines(ROWS[:2]), "too few"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_data_is_named(cli, text, message):
    done = cli(
        "train", "task=dataset", f"task.path={write('rows.jsonl', text)}", "task.vocab_size=50"
    )
    assert done.code == 2 and message in done.err and done.err.count("\n") == 1


def test_changed_data_is_never_reused_pooled_or_evaluated_as_the_old(cli):
    path = write("rows.jsonl", lines(ROWS))
    command, before = ["train", "task=dataset", f"task.path={path}", *BRIEF], path.stat()
    cli(*command)
    assert "Reusing" in cli(*command).out
    (first,) = Path("runs/default").iterdir()
    assert cli("evaluate", first, f"task.path={write('few.jsonl', lines(ROWS[:9]))}").code == 0

    path.write_text(lines(ROWS).replace("3, 4]", "4, 3]"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))  # the same size and date
    assert "Reusing" not in cli(*command).out and len(results()) == 2
    assert "data has changed" in cli("evaluate", first).err
    cli("report", "runs")
    assert pd.read_csv("runs/report/summary.csv").task.nunique() == 2


def test_evaluate_scores_all_of_other_data_from_any_folder_if_the_model_fits_it(cli, monkeypatch):
    cli("export", "task=mad_recall", "task.seq_len=32", *FEW, "out=own")
    cli("export", "task=compression", *FEW, "out=other_head")
    cli("export", "task=mad_recall", "task.vocab_size=8", *FEW, "out=other_vocabulary")
    cli("train", "task=dataset", "task.path=own", *BRIEF)
    (run,) = Path("runs/default").resolve().iterdir()
    assert "another input_layer or head" in cli("evaluate", run, "task.path=other_head").err
    assert "vocab_size=8, not 16" in cli("evaluate", run, "task.path=other_vocabulary").err
    monkeypatch.chdir("runs")
    path = write("more.jsonl", lines([{"input_ids": [1, 2], "targets": [IGNORE, 3]}] * 200))
    assert "on 200 answers" in cli("evaluate", run, f"task.path={path}").out
    with pytest.raises(InputError, match="aligned"):
        load_task("dataset", path="../own", targets="input_ids")


def test_a_split_of_another_name_is_not_passed_over():
    parts = {"train": ROWS[:20], "ood": ROWS[20:]}
    datasets.DatasetDict({k: datasets.Dataset.from_list(v) for k, v in parts.items()}).save_to_disk(
        "d"
    )
    with pytest.raises(InputError, match="There is ood"):
        load_task("dataset", path="d")
    assert load_task("dataset", path="d", test_split="ood").sizes == {
        "train": 18,
        "valid": 2,
        "test": 10,
    }


def test_masked_padding_on_either_side_is_dropped():
    padded = [
        {k: [0, *v, 0] for k, v in row.items()}
        | {"attention_mask": [0, *[1] * len(row["targets"]), 0]}
        for row in ROWS
    ]
    assert dataset(padded, "padded.jsonl").fingerprint == dataset().fingerprint


def test_a_mixture_exported_in_blocks_weighs_its_rows_alike(cli, monkeypatch):
    monkeypatch.setattr(export, "BLOCK_TOKENS", 32 * 15)
    cli("export", *MIXTURE.split(), *FEW, "out=data")
    assert set(pd.read_parquet("data/test.parquet").weights) == {1, 0.5}  # 2 and 4 answers a row


def test_a_mixture_refuses_stored_rows(cli):
    write("a.jsonl", lines(ROWS))
    write(
        "tasks/mix.yaml",
        """
        _target_: zoology_bench.tasks.Mixture
        base: {_target_: zoology_bench.tasks.Dataset, _partial_: true, path: a.jsonl}
        train: [{}]
        test: [{}]
        """,
    )
    assert "draws from generators" in cli("show", "--config-dir", ".", "task=mix").err


@pytest.mark.parametrize("name", ["rows (1).jsonl", "l'été, [v2].jsonl"])
def test_a_path_that_exists_is_taken_as_typed(cli, name):
    assert cli("show", "task=dataset", f"task.path={write(name, lines(ROWS))}").code == 0


def test_an_export_that_cannot_fit_is_refused_at_once(cli):
    assert "the disk has" in cli("export", f"train.examples={10**15}", "out=huge").err
    assert not list(Path().glob("*huge*"))
