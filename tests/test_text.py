import gzip
import json
import math
import tracemalloc
from collections import Counter
from itertools import islice, pairwise
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import BRIEF, cells_of, documents, results, write
from numpy.lib.stride_tricks import sliding_window_view
from test_report import run, store

from zoology_bench.errors import InputError
from zoology_bench.evaluation.trained import load_trained
from zoology_bench.records.folder import RunFolder
from zoology_bench.report.language import gap_share, language, language_charts
from zoology_bench.tasks import Text, bigrams
from zoology_bench.tasks.io import corpus, tokenizing
from zoology_bench.training.batches import TrainingData
from zoology_bench.training.outcome import Point, judge

SETTINGS = {"vocab_size": 300, "seq_len": 64, "holdout": 0.1}
TEXT = ["task=text", *(f"task.{key}={value}" for key, value in SETTINGS.items())]


def text(path, **settings):
    return Text(str(path), **SETTINGS | settings)


def folder(texts, name="docs"):
    for index, document in enumerate(texts):
        write(f"{name}/{index:03}.txt", document)
    return name


def decoded(task, split):
    ids = task.corpus.tokens[split].tolist()
    return task.corpus.tokenizer.decode(ids, False).split("<|endoftext|>")[:-1]


def test_each_document_is_in_one_split_and_its_copies_are_dropped():
    texts = documents()
    task = text(folder([*texts, *texts[:9], *(t.upper().replace(" ", "  ") for t in texts)]))
    splits = [decoded(task, split) for split in ("train", "valid", "test")]
    assert [*map(len, splits)] == [24, 3, 3] and task.statistics["duplicates"] == 39
    assert sorted(document for split in splits for document in split) == sorted(texts)


def test_a_row_whose_text_is_under_another_name_is_refused():
    write("rows.jsonl", '{"text": "a"}\n{"content": "b"}')
    with pytest.raises(InputError, match=r"Line 2 of rows\.jsonl: 'text' is missing"):
        text("rows.jsonl")


def test_named_files_are_the_splits_and_the_tokenizer_sees_only_training():
    texts = documents()
    folder([*texts, "qz " * 99], "docs/train")
    folder(["qz " * 99, "xj " * 999], "docs/test")
    task = text("docs")
    assert decoded(task, "test") == ["qz " * 98 + "qz\n", "xj " * 998 + "xj\n"]
    assert sorted(decoded(task, "train") + decoded(task, "valid")) == sorted(texts)
    assert not {"qz", "xj"} & task.corpus.tokenizer.get_vocab().keys()


def test_one_file_is_cut_into_passages_and_a_repeat_of_it_adds_at_most_the_seam():
    book = "".join(documents(300))
    once, twice = text(write("once.txt", book)), text(write("twice.txt", book + book))
    passages = [[p for s in t.corpus.tokens for p in decoded(t, s)] for t in (once, twice)]
    assert len(passages[0]) > 5 and "".join(sorted(passages[0], key=book.index)) == book
    assert len(passages[1]) <= len(passages[0]) + 1 and {*passages[0]} <= {*passages[1]}


def test_every_form_of_the_same_documents_gives_the_same_tokens():
    texts = [f"Café <|endoftext|> {document}" for document in documents()]
    clean = text(folder(texts))
    assert (clean.corpus.tokens["train"] == 0).sum() == 24  # only the ends that we added
    Path("à la Windows").mkdir()
    for index, document in enumerate(texts):
        saved = document.replace("\n", "\r\n").replace("é", "e\u0301").encode("utf-8-sig")
        Path(f"à la Windows/{index:03}.TXT.GZ").write_bytes(gzip.compress(saved + b"\r\n"))
    write("à la Windows/._000.txt", "\0")
    write("rows.jsonl", "\n".join(json.dumps({"body": t}) for t in [*texts, None, " "]))
    Path("joined").write_text("---\n".join(texts), "utf-16")
    others = [text("à la Windows"), text("rows.jsonl", column="body")]
    others += [text("joined", separator="---", encoding="utf-16")]
    others += [text("docs", tokenizer=str(clean.corpus.tokenizer_file), vocab_size=None)]
    assert {task.fingerprint for task in others} == {clean.fingerprint}


def test_a_long_document_is_encoded_in_pieces_without_loss(monkeypatch):
    monkeypatch.setattr(tokenizing, "PIECE", 20)
    monkeypatch.setattr(tokenizing, "BATCH", 70)
    texts = [*documents(3), "é" * 50]
    tokenizer = tokenizing.train(texts, 280)
    tokenizer.enable_truncation(3)  # as some tokenizers are saved
    tokenizer.save("tokenizer.json")
    ids = [i for piece in tokenizing.encode(tokenizing.load("."), texts) for i in piece]
    assert tokenizer.decode(ids, False) == "".join(f"{t}<|endoftext|>" for t in texts)


def test_text_is_tokenised_once_unless_it_changes_or_its_cache_is_damaged(monkeypatch):
    calls, train = [], tokenizing.train
    monkeypatch.setattr(tokenizing, "train", lambda *args: calls.append(1) or train(*args))
    first = text(folder(documents()))
    corpus._open.cache_clear()  # as in another process
    assert text("docs", seq_len=8).fingerprint == first.fingerprint and len(calls) == 1
    first.corpus.tokenizer_file.write_text("{")
    corpus._open.cache_clear()
    assert text("docs").fingerprint == first.fingerprint and len(calls) == 2
    write("docs/000.txt", documents()[0].replace("a", "b"))
    assert text("docs").fingerprint != first.fingerprint


def naive_hits(examples, training, rare):
    counts = Counter(pairwise(training.tolist()))
    rows = (
        [*zip(*row, strict=True)] for row in zip(examples.inputs, examples.targets, strict=True)
    )
    return np.array([[b in r[:t] and counts[b] <= rare for t, b in enumerate(r)] for r in rows])


@pytest.mark.parametrize("rare", [0, 1, 8])
def test_hits_are_those_of_a_naive_count(rare, monkeypatch):
    monkeypatch.setattr(bigrams, "CHUNK", 7)
    task = text(folder(documents()), rare=rare)
    test, tokens = task.split("test"), task.corpus.tokens
    hits = naive_hits(test, tokens["train"], rare)
    assert hits.any() and (test.slices[bigrams.HITS] == hits).all()
    seen = test.slices[bigrams.SEEN]
    assert (((seen >= 0) & (seen <= rare)) == hits).all()
    assert (test.inputs.ravel() == tokens["test"][: hits.size]).all()
    assert (test.targets.ravel() == tokens["test"][1 : hits.size + 1]).all()
    assert [bigrams.cutoff(n) for n in (10**6, 10**8, 10**10)] == [1, 12, 1250]


def test_training_rows_are_windows_on_the_training_split_however_many_are_asked_for():
    task = text(folder(documents()))
    windows = {*map(tuple, sliding_window_view(task.corpus.tokens["train"], 65).tolist())}
    for examples in (None, 10**6):
        recipe = SimpleNamespace(batch_rows=lambda _: 50, loss=None, examples=examples)
        for (inputs, _, targets), _ in islice(TrainingData(task, recipe, 0).batches(), 4):
            assert {*map(tuple, torch.cat([inputs[:, :1], targets], 1).tolist())} <= windows


def test_counting_takes_less_memory_than_the_packed_tokens(monkeypatch):
    monkeypatch.setattr(bigrams, "CHUNK", 2**14)
    tokens = np.random.default_rng(0).integers(50_000, size=2**21, dtype=np.uint16)
    tokens[2**14 - 1 : 2**14 + 2] = 49_999  # across two chunks
    tracemalloc.start()
    counts = bigrams.count(tokens, np.array([49_999 << 32 | 49_999]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert counts.tolist() == [2] and peak < tokens.nbytes / 4


def test_a_run_records_the_losses_that_its_logits_give_and_the_commands_work(cli):
    words = [*TEXT, f"task.path={folder(documents())}"]
    done = cli("train", *words, *BRIEF)
    (record,), (path,) = results(), Path("runs/default").iterdir()
    trained = load_trained(RunFolder(path))

    def losses(examples):
        logits = trained.model(torch.tensor(examples.inputs).long()).detach().transpose(1, 2)
        targets = torch.tensor(examples.targets).long()
        each = torch.nn.functional.cross_entropy(logits, targets, reduction="none").numpy()
        hits = naive_hits(examples, trained.task.corpus.tokens["train"], 1)
        return pytest.approx(
            [each.mean(), each[hits].mean(), each[~hits].mean(), hits.mean()], 1e-4
        )

    keys = ("test_loss", "test_loss_hits", "test_loss_rest", "hit_share")
    assert [record[key] for key in keys] == losses(trained.task.split("test", 16))
    assert f"hits {record['test_loss_hits']:.4f}" in done.out
    assert "its target is a hit" in cli("show", *words).out

    # Other text is read with the run's tokenizer, and is rare or not in the run's training.
    assert cli("evaluate", path, f"task.path={folder(documents(seed=1), 'other')}").code == 0
    (scores,) = (json.loads(file.read_text()) for file in (path / "evaluations").iterdir())
    other = text("other", tokenizer=str(trained.task.corpus.tokenizer_file))
    assert [scores[key] for key in keys] == losses(other.split("test", 16))
    assert "test loss" in cli("evaluate", path, "task.seq_len=16").out
    assert "task.holdout cannot change" in cli("evaluate", path, "task.holdout=0.3").err
    seen = folder(decoded(trained.task, "train"), "seen")
    assert "was trained on 2 of the test" in cli("evaluate", path, f"task.path={seen}").err
    joined = write("joined/a.txt", "".join(decoded(trained.task, "train")))
    recut = f"task.path={joined}", "task.passage=1000"  # other documents, of the same text
    assert "of the test text" in cli("evaluate", path, *recut).err

    assert cli("export", *words, "out=rows").code == 0
    assert Path("rows/tokenizer.json").exists()
    cli("train", "task=dataset", "task.path=rows", *BRIEF, "sweep=rows")
    (again,) = results("runs/rows")
    assert again["criterion"] == "loss" and again["hit_share"] > 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"path": "corpus/typo.txt"}, "does not exist"),
        ({"path": "data/typo"}, "does not exist"),
        ({"tokenizer": "typo/tokenizer.json"}, "does not exist"),
        ({"tokenizer": "docs/000.txt"}, "Cannot load the tokenizer"),
        ({"path": "docs/000.txt"}, "too few to hold some out"),
        ({"path": "bad/latin.txt"}, "latin.txt is not utf-8 text"),
        ({"path": "bad/cut.txt.gz"}, "Cannot read .*cut.txt.gz"),
        ({"path": "bad/empty.txt"}, "no text"),
        ({"path": "bad/rows.jsonl"}, "must hold text"),
        ({"path": "bad/rows.jsonl", "column": "txt"}, "Did you mean 'text'"),
        ({"path": "bad"}, "has both"),
        ({"files": "*.py"}, "No file"),
        ({"encoding": "typo"}, "unknown encoding"),
        ({"subset": "en"}, "is for datasets"),
        ({"seq_len": 9999}, "too few for one row"),
        ({"vocab_size": 100}, "at least 257"),
    ],
)
def test_bad_input(settings, message):
    write("bad/rows.jsonl", '{"text": 1}')
    write("bad/empty.txt", "\n")
    Path("bad/latin.txt").write_text("café", "latin-1")
    Path("bad/cut.txt.gz").write_bytes(gzip.compress(b"text")[:-9])
    with pytest.raises(InputError, match=message):
        text(**{"path": folder(documents())} | settings)


def text_run(model, hits, rest, **more):
    loss = 0.1 * hits + 0.9 * rest
    seen = {"value": [0, 1, 2], "recall": [0] * 3, "loss": [hits, hits, rest], "n": [4, 6, 30]}
    scores = {"test_loss": loss, "valid_loss": loss, "test_loss_hits": hits, "test_loss_rest": rest}
    scores |= {"hit_share": 0.1, "answers": 100, "slices": {bigrams.SEEN: seen}}
    return run(model, test=0.3, task="text", criterion="loss", **scores) | more


def test_there_is_no_share_where_there_is_no_gap():
    assert [gap_share(*pair) for pair in ((0.5, 0.4), (0.1, 0.4), (0.02, -0.4))] == [0.8, 1, 0]
    assert all(math.isnan(gap_share(gap, 0.1)) for gap in (-0.1, 0, 0.002, math.nan))
    seeds = [text_run("attention", 2, rest, seed=seed) for seed, rest in enumerate((3, 3.4))]
    level = language(cells_of([*seeds, text_run("hyena", 3, 3.2), text_run("gla", 6, 2.5)]))
    assert level.words["share on hits"].tolist() == ["", "no gap", "no gap"]


def test_the_share_of_the_gap_follows_the_papers_rule():
    cells = cells_of(
        [
            text_run("attention", 2, 3),
            text_run("hyena", 6, 3.1),
            text_run("hyena", 1, 1, lr=1, valid_loss=9, valid_recall=0.9),
            text_run("hyena", 1, 1, lr=2, status="diverged", valid_loss=None),
            text_run("base_conv", 6, 3.1, d_model=99),
        ]
    )
    table = language(cells).numbers.set_index("model")
    assert table.loc["hyena", ["lr", "gap", "gap_share"]].tolist() == pytest.approx(
        [1e-3, 0.49, 0.4 / 0.49]
    )
    assert table.gap_share.isna().tolist() == [True, True, False]
    ((line,),) = (panel.lines for panel in language_charts(cells)[-1].panels)
    assert [y.mean for y in line.points.values()] == pytest.approx([0.4 / 0.49, 0.43 / 0.49])


def test_a_report_on_text_has_losses_in_place_of_a_recall_threshold(cli):
    lost = text_run("hyena", 1, 1, status="diverged", test_loss=None, valid_loss=None, slices={})
    store(text_run("attention", 2, 3), text_run("base_conv", 6, 3.1, outcome="overfit"), lost)
    for path in Path("runs").glob("*/metrics.csv"):
        path.write_text("step,valid_recall,valid_loss\n50,0.25,4\n100,0.5,3\n")
    out = cli("report", "runs").out
    assert "82%" in out and "Overfit" in out and "Fewest" not in out
    assert pd.read_csv("runs/report/text.csv").test_loss.isna().tolist() == [False, False, True]
    assert Path("runs/report/loss_curves.png").exists()


def test_a_rising_validation_loss_is_overfitting():
    recipe = SimpleNamespace(stop_at=None, warmup_steps=0)
    curve = [Point(step, 0, 3 + abs(step - 5) / 10, 0.3, 0, 0) for step in range(1, 11)]
    assert [judge(curve, recipe, by) for by in ("loss", None)] == ["overfit", "plateau"]
