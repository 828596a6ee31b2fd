"""From a task's marks to the record and the report."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import BRIEF, TASKS, results, write
from test_training import recipe, training_batches
from torchmetrics.functional.classification import multiclass_accuracy

from zoology_bench import load_model, load_task
from zoology_bench.tasks import IGNORE, MQAR, Examples, Role
from zoology_bench.training import scoring
from zoology_bench.training.batches import TrainingData
from zoology_bench.training.scoring import score


@pytest.mark.parametrize(
    "name", [name for name in TASKS if name not in ("dataset", "text", "mqar_mixture")]
)
def test_every_task_trains_and_is_shown(cli, name):
    assert cli("train", f"task={name}", *BRIEF).code == 0
    (record,) = results()
    assert record["status"] == "finished" and record["ceiling"] > record["chance"] > 0
    kinds = [n for key, n in record.items() if key.startswith("wrong_")]
    assert sum(kinds or [record["wrong"]]) == record["wrong"] <= record["answers"]
    assert cli("show", f"task={name}", "--rows", 3).out.count("\nRow ") == 3


def test_show_puts_each_target_under_its_query(cli):
    lines = cli("show", "task.vocab_size=10", "task.seq_len=8", "task.num_pairs=2").out.splitlines()
    inputs, roles, targets = (line[8::2] for line in lines[lines.index("Row 1") + 1 :][:3])
    memory = {inputs[0]: inputs[1], inputs[2]: inputs[3]}
    assert roles == "kvkvq q" and targets == f"    {memory[inputs[4]]} {memory[inputs[6]]}"
    assert "Unknown setting 'model'" in cli("show", "model=hyena").err


def answering(monkeypatch, examples, given):
    monkeypatch.setattr(scoring, "_predict", lambda *_: (np.array(given), np.zeros(len(given))))
    return score(load_model("attention", MQAR(16, 8, 2), d_model=8), examples)


def test_wrong_answers_are_classed(monkeypatch):
    # 2 is bound to 8 and then to 9. The value 7 of the first row is shown only after the queries.
    k, v, q, _ = Role.KEY, Role.VALUE, Role.QUERY, IGNORE
    examples = Examples(
        np.array([[2, 8, 3, 6, 2, 9, 2, 2, 2, 2, 2, 7], [2, 5] + [0] * 10]),
        np.array([[_] * 6 + [9] * 5 + [_], [_] * 11 + [5]]),
        slices={"row": np.array([[0] * 12, [1] * 12])},
        labels={"row": ["first", "second"]},
        roles=np.array([[k, v] * 3 + [q] * 5 + [v], [k, v] + [0] * 10]),
        lures={"stale": np.array([[8] * 12, [_] * 12])},
    )
    scored = answering(monkeypatch, examples, [9, 8, 6, 7, 5, 6])
    kinds = {"wrong_stale": 1, "wrong_other_value": 1, "wrong_not_in_context": 3}
    assert scored.counts == {"answers": 6, "wrong": 5} | kinds
    assert scored.slices["row"]["wrong_not_in_context"] == [2, 1]
    assert scored.parts() == {"row/first": 0.2, "row/second": 0}


def test_recall_by_class_is_torchmetrics_macro_accuracy(monkeypatch):
    due, given = torch.randint(5, (1, 60)), torch.randint(2, 8, (60,))
    scored = answering(monkeypatch, Examples(due.numpy(), due.numpy()), given.tolist())
    assert scored.class_recall == pytest.approx(multiclass_accuracy(given, due[0], 16).item())


def test_the_next_token_loss_covers_every_position_but_keeps_the_answers():
    task = MQAR(16, 8, 2)
    answers, every = (
        next(TrainingData(task, recipe(loss=x), 0).batches())[0] for x in (None, "next_token")
    )
    expected = answers.inputs.roll(-1, 1).scatter(1, answers.at, answers.targets)[:, :-1]
    assert torch.equal(every.targets, expected) and torch.equal(every.inputs, answers.inputs)
    fuzzy = next(TrainingData(load_task("mad_fuzzy"), recipe(), 0).batches())[0]  # its own choice
    assert torch.equal((fuzzy.targets != IGNORE).sum(1), (fuzzy.inputs != 15).sum(1) - 1)


def test_recall_is_scored_on_the_answers_under_either_loss(cli):
    cli("train", *BRIEF, "task=mqar_absent", "train.loss=next_token")
    assert (results()[0]["answers"], results()[0]["trained_on"]) == (4 * 16, "next_token")
    assert "own input layer" in cli("train", "task=mqar_stacked", "train.loss=next_token").err


@pytest.mark.parametrize("examples", [None, 20, 500])
def test_the_record_counts_test_rows_that_training_met(cli, examples):
    words = "task=cumulative_majority", "task.seq_len=6", f"train.examples={examples or 'null'}"
    done = cli("train", *BRIEF, *words, "train.steps=5", "train.test_examples=200")
    task = load_task("cumulative_majority", seq_len=6)
    batches = training_batches(task, recipe(examples=examples, batch_size=8), 0)
    met = [row for _ in range(5) for row in next(batches).inputs.tolist()]
    share = np.mean([row in met for row in task.draw("test", 200).inputs.tolist()])
    assert (
        0.1 < results()[0]["test_overlap"] == share < 0.9 and f"{share:.1%} of the test" in done.out
    )


def test_facts_that_training_never_asks_lower_the_ceiling(cli):
    cli("train", *BRIEF, "task=memorization", "train.examples=4")
    task = load_task("memorization")
    known = np.isin(task.draw("test", 16).inputs[:, ::2], task.draw("train", 4).inputs).mean()
    assert 0.2 < known < 0.6
    assert results()[0]["ceiling"] == pytest.approx(known + (1 - known) * task.chance)
    assert "recall has a ceiling" in cli("report", "runs").out


def test_one_layer_solves_stacked_mqar(cli):
    task = "task=mqar_stacked task.vocab_size=16 task.num_pairs=4 task.seq_len=8"
    model = "model.n_layers=1 model.d_model=32 model.positions=none train.lr=1e-2 logger=none"
    cli("train", *task.split(), *model.split(), "train.steps=600", "train.test_examples=200")
    assert results()[0]["test_recall"] > 0.99


def test_the_compression_head_reads_only_the_last_hidden_state():
    task = load_task("compression", seq_len=8)
    model = load_model("attention", task, d_model=16)
    states = []
    model.layers[-1].register_forward_hook(lambda *call: states.append(call[2]))
    logits = model(torch.from_numpy(task.draw("test", 2).inputs))
    (gradient,) = torch.autograd.grad(logits[:, 0].sum(), states)
    assert gradient[:, -1].any() and not gradient[:, :-1].any()
    assert not torch.allclose(logits[:, 0], logits[:, 1])


def test_parts_are_followed_in_training_and_reach_the_report(cli):
    cli("train", *BRIEF, "task=fact_collision")
    cli("train", *BRIEF, "task=induction")
    (curve,) = (pd.read_csv(path) for path in Path("runs").glob("*/*induction*/metrics.csv"))
    assert curve["valid_recall/probe/bigram"].between(0, 1).all()
    assert cli("report", "runs").code == 0
    table, collision = pd.read_csv("runs/report/parts.csv").set_index("part"), results()[0]
    expected = collision["slices"]["context"]
    found = table.loc[[f"context/{name}" for name in ("agrees", "contradicts", "silent")]]
    assert found.test_recall.tolist() == expected["recall"]
    assert found.wrong_stored.tolist() == expected["wrong_stored"]
    assert all(Path(f"runs/report/{x}.pdf").exists() for x in ("recall_by_part", "part_curves"))


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ("(x, x)", "must return an Examples"),
        ("Examples(x / 1, x)", "inputs must be a numpy array of integers"),
        ("Examples(x, x[:, 1:])", "targets has shape (64, 7) in place of (64, 8)"),
        ("Examples(x, x + 1)", "targets has 4, outside vocab_size=4"),
        ("Examples(x, x - 1)", "targets has -1"),
        ("Examples(np.random.permutation(x), x)", "Use only the `rng`"),
        ("Examples(x, 0 * x - 100)", "has an answer to score"),
    ],
)
def test_a_users_faulty_task_is_refused(cli, result, message):
    module = f"task_{abs(hash(result))}"
    write("tasks/mine.yaml", f"_target_: {module}.Mine")
    write(
        f"{module}.py",
        f"""
        import numpy as np
        from zoology_bench.tasks import Examples

        class Mine:
            vocab_size, seq_len = 4, 8

            def sample(self, n, rng):
                x = rng.integers(0, 4, (n, 8))
                return {result}
        """,
    )
    done = cli("train", "--config-dir", ".", "task=mine", *BRIEF)
    assert done.code == 2 and message in done.err and not Path("runs").exists()
