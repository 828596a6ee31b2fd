"""The stages that tasks offer, and the rule by which training moves through them."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from conftest import TINY, results, stop_after, write
from hypothesis import given
from hypothesis import strategies as st
from test_experiments import configs
from test_resume import numbers
from test_training import recipe

from zoology_bench import load_model, load_task
from zoology_bench.tasks import IGNORE, MQAR, Role
from zoology_bench.training.curriculum import Curriculum
from zoology_bench.training.loss import batch_loss

STAGED = [
    *("mqar", "associative_recall", "mqar_absent", "mqar_compositional", "mqar_forgetting"),
    *("mqar_stacked", "multi_hop", "mqar_mixture", "mqar_ladder", "fact_collision"),
    *("mad_recall", "mad_noisy", "mad_fuzzy"),
]
CLIMB = "task=mqar_stacked task.vocab_size=64 task.num_pairs=6 task.seq_len=24 model.n_layers=1"
CLIMB += " train.lr=1e-2 train.steps=200 train.batch_tokens=256 train.stop_at=null logger=none"
CLIMB += " train.valid_examples=32 train.test_examples=64 train.warmup_steps=5"


@pytest.mark.parametrize("name", STAGED)
def test_a_stages_tokens_play_the_parts_that_they_play_in_the_real_task(name):
    task, rng = load_task(name), np.random.default_rng(0)
    real = task.sample(20_000, rng)
    assert task.stages()
    for stage in task.stages():
        rows = stage.task.sample(20, rng)
        assert rows.inputs.shape[1] <= task.seq_len
        assert np.isin(rows.targets, real.targets).all(), stage.name
        for role in (Role.KEY, Role.VALUE):
            assert np.isin(rows.inputs[rows.roles == role], real.inputs[real.roles == role]).all()
        if stage.tokens is not None:
            assert len(set(stage.tokens)) == len(stage.tokens) <= task.vocab_size
            assert np.isin(rows.targets, [IGNORE, *stage.tokens]).all()


@given(st.integers(1, 70), st.integers(0, 300), st.integers(0, 9000), st.booleans())
def test_every_stage_of_any_mqar_can_be_looked_up_and_none_is_harder(pairs, blanks, spare, noisy):
    filler = "random" if noisy else "zero"
    task = MQAR(2 * pairs + 2 + spare, 4 * pairs + 2 * blanks, pairs, filler)
    sizes = []
    for stage in task.stages():
        rows = stage.task.sample(2, np.random.default_rng(0))
        for inputs, targets in zip(rows.inputs, rows.targets, strict=True):
            asked = targets != IGNORE
            table = dict(inputs[: 2 * asked.sum()].reshape(-1, 2))
            assert [table[key] for key in inputs[asked]] == [*targets[asked]]
        vocabulary = task.vocab_size if stage.tokens is None else len(stage.tokens)
        sizes.append((vocabulary, asked.sum(), len(inputs)))
    sizes.append((task.vocab_size, pairs, task.seq_len))
    assert (np.diff(sizes, axis=0) >= 0).all() and len(set(sizes)) == len(sizes)


@pytest.mark.parametrize("share", [0.0, 0.3])
def test_no_stage_contradicts_a_stored_fact_more_often_than_the_task_does(share):
    for stage in load_task("fact_collision", contradicts=share).stages():
        rows = stage.task.sample(4000, np.random.default_rng(0))
        contradicted = (rows.lures["stored"] != IGNORE)[rows.targets != IGNORE]
        assert contradicted.mean() == pytest.approx(share, rel=0.1)


def walk(task, accuracy, steps=200):
    """The curriculum after a run with that accuracy, and each step's lesson."""
    curriculum, lessons = Curriculum(task, recipe(steps=steps, batch_tokens=256), 0), []
    for step in range(1, steps + 1):
        lessons.append(curriculum.lesson())
        if curriculum.review_is_due(step):
            curriculum.review(step, accuracy)
    return curriculum, lessons


def test_accuracy_moves_training_up_and_the_deadlines_do_so_without_it():
    task = MQAR(64, 64, 6)  # vocabularies 12 and 32; 3, 4 and 6 pairs; 48 tokens; itself
    assert walk(task, 0.8)[0].entries == [(n, 10 * n, n > 0) for n in range(7)]
    stuck, lessons = walk(task, 0.79)
    assert stuck.entries == [(0, 0, False), (2, 100, False), (6, 140, False)]
    assert all(lesson.tokens is None for lesson in lessons[100:])
    assert {lesson.batch.inputs.shape for lesson in lessons[140:]} == {(4, 64)}
    assert {lesson.batch.inputs.shape for lesson in lessons[:100]} == {(21, 12)}


def test_guessing_passes_no_stage():
    task = load_task("mqar_absent", absent=0.85)
    assert walk(task, 0.87)[0].has_stalled(0.87) and not walk(task, 0.93)[0].has_stalled(0.87)


def test_a_ladder_ends_at_the_load_that_it_reached_and_revises_every_lower_one():
    stuck, lessons = walk(load_task("mqar_ladder"), 0)
    assert stuck.stages[stuck.stage].name == "3 pairs"
    loads = Counter(lesson.batch.targets.shape[1] for lesson in lessons[100:])
    assert sorted(loads) == [1, 2, 3] and loads[3] == 50


def test_the_rows_that_count_as_seen_are_those_that_were_trained_on():
    curriculum, lessons = walk(MQAR(64, 64, 6), 1.0)
    trained = Counter(tuple(row) for lesson in lessons for row in lesson.batch.inputs.tolist())
    assert trained == Counter(tuple(x) for rows in curriculum.seen() for x in rows.inputs.tolist())


def test_a_small_vocabularys_loss_and_marks_are_the_plain_ones_over_its_tokens():
    task = MQAR(vocab_size=64)
    batch, _, tokens, graded = Curriculum(task, recipe(loss="next_token"), 0).lesson()
    model = load_model("attention", task, d_model=8)
    loss = batch_loss(model, batch, tokens, right := torch.empty_like(graded).flatten())
    logits = model(batch.inputs)[..., tokens].take_along_dim(batch.at[..., None], 1)
    assert loss.item() == pytest.approx(F.cross_entropy(logits.mT, batch.targets).item())
    assert right.view_as(graded)[graded].equal((logits.argmax(-1) == batch.targets)[graded])
    queries = (batch.at >= 6) & (batch.inputs.gather(1, batch.at) > 0)
    assert graded.equal(queries) and (batch.targets >= 0).sum() == 11 * len(graded)


def test_the_rate_drops_once_the_last_stage_is_nearly_solved():
    climbing, arrived = (walk(MQAR(64, 64, 6), 1.0)[0] for _ in range(2))
    climbing.entries.pop()
    for curriculum in (climbing, arrived):
        curriculum.settle(100)
    assert [climbing.lr_factor(step) for step in (100, 101)] == [1, 1]
    assert [arrived.lr_factor(step) for step in (100, 101, 196)] == pytest.approx([1, 0.25, 0.1])


def test_a_fixed_training_set_and_the_papers_protocols_have_no_curriculum():
    assert len(Curriculum(MQAR(), recipe(examples=9), 0).stages) == 1
    for name in ("zoology_fig2", "based_tradeoff", "mad", "leaderboard_v1"):
        config = configs(name, model="hyena", model_d_model=64, train_lr=1e-3)[0]
        assert config["train"]["curriculum"] == "none"


@pytest.mark.slow
def test_a_climb_resumes_exactly_and_two_ranks_make_the_same_one(cli):
    done = cli("train", *CLIMB.split(), "runs_dir=whole")
    (whole,) = results("whole")
    passed = [stage["step"] for stage in whole["stages"] if stage["earned"]]
    assert len(passed) >= 2 and "stage 6/6: the task itself" in done.out
    assert pd.read_csv(next(Path("whole").rglob("metrics.csv"))).stage.iloc[[0, -1]].tolist() == [
        1,
        6,
    ]
    for step in (passed[0] - 3, passed[0], 165):
        with stop_after(step):
            assert cli("train", *CLIMB.split()).code == 130
    cli("train", *CLIMB.split())
    assert numbers("runs") == numbers("whole")
    cli("train", *CLIMB.split(), "trainer.devices=2", "runs_dir=two")
    assert results("two")[0]["stages"][:2] == whole["stages"][:2]


def test_no_step_reads_a_value_back_from_its_device(cli, monkeypatch):
    from zoology_bench.training.module import RecallModule

    step, read = RecallModule.training_step, set()

    def watched(module, lesson):
        with torch.profiler.profile() as profile:
            loss = step(module, lesson)
        read.update(event.name for event in profile.events())
        return loss

    monkeypatch.setattr(RecallModule, "training_step", watched)
    assert cli("train", *TINY).code == 0
    assert "aten::index_select" in read and not read & {"aten::item", "aten::nonzero"}


def test_attention_leaves_the_guessing_level_only_with_the_curriculum(cli):
    words = "model.d_model=32 task.vocab_size=128 task.num_pairs=16 train.lr=1e-2 train.steps=400"
    words += " train.batch_tokens=1024 train.valid_examples=50 train.test_examples=200 logger=none"
    for curriculum in ("auto", "none"):
        cli("train", *words.split(), f"train.curriculum={curriculum}")
    recalls = {record["train.curriculum"]: record["test_recall"] for record in results()}
    assert recalls["auto"] > 0.98 and recalls["none"] < 0.15


@pytest.mark.parametrize("task", ["task=mqar task.seq_len=32", "task=mqar_ladder task.max_pairs=8"])
def test_a_mixer_that_takes_only_whole_chunks_gets_its_short_rows_padded(cli, user_mixer, task):
    user_mixer("self.w(x.unflatten(1, (-1, 8))).flatten(1, 2)")
    words = "model=mine task.vocab_size=32 train.steps=4 train.test_examples=40 logger=none"
    assert cli("train", "--config-dir", ".", *words.split(), *task.split()).code == 0


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ("[Stage('short', replace(self, seq_len=4), tokens=np.arange(8))]", ""),
        ("[Stage('long', replace(self, seq_len=99))]", "In the stage 'long'"),
        ("[Stage('few', replace(self), tokens=np.arange(2))]", "`tokens` of the stage 'few'"),
        ("[Stage('short', replace(self, seq_len=4)), Stage('full', self)]", ""),
        ("[self]", "must return Stage objects"),
        ("1 / 0", "`stages` fails with ZeroDivisionError"),
    ],
)
def test_a_users_task_can_offer_stages(cli, stages, message):
    module = f"staged_{abs(hash(stages))}"
    write("tasks/copy.yaml", f"_target_: {module}.Copy")
    write(
        f"{module}.py",
        f"""
        from dataclasses import dataclass, replace
        import numpy as np
        from zoology_bench.tasks import Examples, Stage

        @dataclass
        class Copy:
            vocab_size: int = 8
            seq_len: int = 8

            def sample(self, n, rng):
                return Examples(*[rng.integers(0, 8, (n, self.seq_len))] * 2)

            def stages(self):
                return {stages}
        """,
    )
    done = cli("train", "--config-dir", ".", "task=copy", "train.steps=40", "logger=none")
    assert message in done.err and done.code == (2 if message else 0)
    if not message:
        assert [stage["name"] for stage in results()[0]["stages"]] == ["short", "the task itself"]
