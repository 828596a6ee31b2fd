from collections import Counter
from dataclasses import fields, replace

import numpy as np
import pytest
from conftest import TASKS, write
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from scipy import stats
from solvers import SOLVERS

from zoology_bench import load_task, tasks
from zoology_bench.errors import InputError
from zoology_bench.tasks import IGNORE, Role
from zoology_bench.tasks.sampling import occurrences

MIXTURES = ("mqar_mixture", "leaderboard_v1")
GENERATORS = [name for name in TASKS if name not in ("dataset", "text", *MIXTURES)]
# Values to try for each setting, impossible ones among them.
CHOICES = {
    "vocab_size": [64, 129, 33, 18, 10, 7, 4, 3, 2, 0],
    "seq_len": [96, 48, 24, 12, 33, 8, 4, 2, 1],
    "num_pairs": [4, 2, 1, 6, 9],
    "max_pairs": [4, 1, 9, 0],
    "num_queries": [1, 2, 3],
    "num_updates": [1, 2, 4],
    "num_tokens": [3, 1, 5],
    "num_triggers": [2, 1, 3],
    "num_facts": [9, 1, 100],
    "filler": ["zero", "random"],
    "distances": ["near", "far", "uniform"],
    "power": [0.01, 2.0],
    "repeats": [1, 2],
    "signals": [1, 3],
    "witnesses": [1, 3],
    "hops": [2, 4],
    "absent": [0.5, 0.9],
    "noise": [0.0, 0.9],
    "noise_tokens": [4, 1, 0],
    "key_tokens": [2, 1, 3],
    "value_tokens": [2, 1, 3],
    "cumulative": [False, True],
    "fixed_triggers": [False, True],
    "table_seed": [0, 1],
    "exponent": [0.0, 2.0],
    "contradicts": [0.3, 0.0, 1.0],
    "silent": [0.0, 0.7],
    "rare": [0.0, 0.5],
}
NOT_DATA = {"input_layer", "head", "text"}


def rng(seed=0):
    return np.random.default_rng(seed)


def settings_of(kind):
    return [field.name for field in fields(kind) if field.name not in NOT_DATA]


def test_every_shipped_generator_has_a_solver():
    assert {type(load_task(name)).__name__ for name in GENERATORS} == set(SOLVERS)


def assert_solved(task, examples):
    solve, kind = SOLVERS[type(task).__name__], type(task)
    assert examples.inputs.shape == examples.targets.shape == (len(examples.inputs), task.seq_len)
    assert examples.inputs.min() >= 0 and examples.targets.max() < task.vocab_size
    assert kind is tasks.StackedMQAR or examples.inputs.max() < task.vocab_size
    # Here a row does not say which positions are queries. Elsewhere the solver must find them.
    hidden = kind is tasks.Induction or (kind is tasks.AbsentMQAR and task.filler == "random")
    for row, targets in zip(examples.inputs.tolist(), examples.targets.tolist(), strict=True):
        for answer, target in zip(solve(task, row), targets, strict=True):
            assert target == (IGNORE if answer is None else answer) or (hidden and target == IGNORE)


@pytest.mark.parametrize("name", SOLVERS)
@settings(suppress_health_check=[HealthCheck.filter_too_much], max_examples=30)
@given(st.data())
def test_any_settings_are_refused_by_name_or_solved_from_the_inputs(name, data):
    kind = getattr(tasks, name)
    chosen = {key: data.draw(st.sampled_from(CHOICES[key])) for key in settings_of(kind)}
    try:
        task = kind(**chosen)
    except InputError as error:
        assert any(key in str(error) for key in chosen)
        assume(False)
    for split in ("train", "test"):
        assert_solved(task, task.draw(split, 6, rng(data.draw(st.integers(0, 99)))))
    assert 0 < task.chance <= task.ceiling == 1 >= (task.guessing or 0)


@pytest.mark.parametrize("name", GENERATORS)
def test_the_defaults_are_solved_and_use_only_the_given_generator(name):
    task = load_task(name)
    first = task.sample(20, rng(1))
    assert_solved(task, first)
    np.random.seed(7)
    np.testing.assert_equal(first.arrays(), load_task(name).sample(20, rng(1)).arrays())
    assert (first.inputs != task.sample(20, rng(2)).inputs).any()


@pytest.mark.parametrize("name", GENERATORS)
def test_every_setting_has_an_effect(name):
    def data(task):
        examples = task.sample(50, rng())
        return examples.inputs.tolist(), examples.targets.tolist()

    def variants(key):
        value = getattr(task, key)
        for other in CHOICES[key] + ([value + 2, 2 * value] if type(value) is int else []):
            try:
                yield from [replace(task, **{key: other})] * (other != value)
            except InputError:
                continue

    task = load_task(name)
    task = (
        replace(task, seq_len=128, num_pairs=8) if name in ("mqar_stacked", "multi_hop") else task
    )
    for key in settings_of(task):
        refused_by_design = (name, key) in [("mqar_stacked", "filler"), ("mad_recall", "noise")]
        changed = [data(other) != data(task) for other in variants(key)]
        assert all(changed) and (changed or refused_by_design), key


@pytest.mark.parametrize(
    ("name", "strategy"),
    [
        ("mqar_forgetting", lambda task, row, t: row[2 * task.bindings - 1]),
        ("mqar_compositional", lambda task, row, t: row[2]),
        ("mqar_stacked", lambda task, row, t: row[0] % task.vocab_size),
        ("mqar_absent", lambda task, row, t: task.vocab_size - 1),
        ("multi_hop", lambda task, row, t: min(set(row[1:8:2]) - set(row[:8:2]))),
        ("mad_recall", lambda task, row, t: Counter(row[1:t:2]).most_common(1)[0][0]),
        ("induction", lambda task, row, t: Counter(row[: t + 1]).most_common(1)[0][0]),
        ("compression", lambda task, row, t: 15 * (t == 31)),
        ("cumulative_majority", lambda task, row, t: 0),
        ("vocab_majority", lambda task, row, t: 0),
        ("facts", lambda task, row, t: task.table[0, -1]),
        ("fact_collision", lambda task, row, t: task.table[row[t - 1], row[t]]),
    ],
)
def test_a_strategy_without_recall_scores_the_stated_guessing_level(name, strategy):
    task = load_task(name)
    examples = task.draw("test", 500 if name in ("mad_recall", "induction") else 3000)
    rows = examples.inputs.tolist()
    places = zip(*np.nonzero(examples.targets != IGNORE), strict=True)
    right = [strategy(task, rows[i], t) == examples.targets[i, t] for i, t in places]
    assert np.mean(right) == pytest.approx(
        task.guessing, abs=0.03 if name == "induction" else 0.015
    )


def test_query_distances_follow_the_setting_and_count_from_the_latest_showing():
    def distances(**settings):
        examples = tasks.MQAR(64, 256, 4, repeats=2, **settings).sample(2000, rng())
        row, place = np.nonzero(examples.targets != IGNORE)
        key = place - examples.slices["distance"][row, place]
        assert (key >= 8).all() and (
            examples.inputs[row, key + 1] == examples.targets[row, place]
        ).all()
        return place

    near, uniform, far = (distances(distances=name) for name in ("near", "uniform", "far"))
    assert stats.chisquare(np.bincount(uniform)[16::2]).pvalue > 0.001
    assert near.mean() < 80 and stats.ks_2samp(near - 16, 254 - far).pvalue > 0.001


def test_induction_follows_its_bigram_table_except_after_triggers():
    task = tasks.Induction(vocab_size=6, seq_len=64, num_triggers=2)
    examples = task.sample(3000, rng())
    plain = examples.probes["bigram"][:, :-1] != IGNORE
    counts = np.zeros((6, 6))
    np.add.at(counts, (examples.inputs[:, :-1][plain], examples.inputs[:, 1:][plain]), 1)
    np.testing.assert_allclose(counts / counts.sum(1, keepdims=True), task.bigrams, atol=0.02)
    assert (
        examples.probes["bigram"][:, :-1][plain] == counts.argmax(1)[examples.inputs[:, :-1][plain]]
    ).all()
    assert ((examples.targets != IGNORE) == (examples.roles == Role.QUERY)).all()
    assert (examples.roles == Role.KEY).sum(1).max() == 2


def test_induction_counts_the_bigrams_of_a_text_however_it_was_saved():
    plain, windows = write("a.txt", "aab\n" * 50 + "?"), write("b.txt", "")
    windows.write_bytes(b"\xef\xbb\xbf" + b"aab\r\n" * 50 + b"?")
    first, second = (tasks.Induction(3, 8, 1, text=str(path)) for path in (plain, windows))
    assert first.bigrams.tolist() == [[0.5, 0, 0.5], [1, 0, 0], [0, 1, 0]]  # a, line end, b
    assert first.fingerprint == second.fingerprint
    with pytest.raises(InputError, match="only 4 characters"):
        tasks.Induction(text=str(plain))


def test_facts_are_asked_by_zipfs_law_and_banded_by_rank():
    task = tasks.Facts(num_facts=150, exponent=1.5)
    examples = task.sample(20_000, rng())
    ranks, bands = examples.facts[:, 1::2] + 1, examples.slices["frequency"][:, 1::2]
    expected = stats.zipfian(1.5, 150).pmf(np.arange(1, 151)) * ranks.size
    assert stats.chisquare(np.bincount(ranks.ravel())[1:], expected).pvalue > 0.001
    assert examples.labels["frequency"] == ["ranks 1-10", "ranks 11-100", "ranks 101-1000"]
    assert (bands == (ranks > 10) * 1 + (ranks > 100)).all()
    assert (tasks.Facts(num_facts=5000).table[:150] == task.table).all()


def test_a_collisions_conditions_and_lures_are_what_the_row_shows():
    task = tasks.FactCollision(contradicts=0.2, silent=0.3, rare=0.1)
    examples = task.sample(1000, rng())
    found = Counter()
    for i, t in zip(*np.nonzero(examples.targets != IGNORE), strict=True):
        said = {(s, r): o for s, r, o in examples.inputs[i, :12].reshape(4, 3).tolist()}
        subject, relation = examples.inputs[i, t - 1 : t + 1].tolist()
        stored = task.table[subject, relation]
        condition = {stored: "agrees", None: "silent"}.get(
            said.get((subject, relation)), "contradicts"
        )
        assert examples.labels["context"][examples.slices["context"][i, t]] == condition
        assert examples.lures["stored"][i, t] == (stored if condition == "contradicts" else IGNORE)
        assert examples.lures["frequent"][i, t] == (task.table[subject, 0] if relation else IGNORE)
        found.update([condition, relation])
    shares = [found[key] / 4000 for key in ("contradicts", "silent", 1)]
    assert shares == pytest.approx([0.2, 0.3, 0.1], abs=0.02)


def test_fuzzy_test_keys_have_the_full_length_and_training_keys_any():
    def lengths(split):
        roles = tasks.FuzzyRecall().draw(split, 20).roles
        text = "".join("k" if role in (Role.KEY, Role.QUERY) else " " for role in roles.ravel())
        return set(map(len, text.split()))

    assert (lengths("train"), lengths("test")) == ({1, 2, 3}, {3})


@given(st.lists(st.integers(0, 5) | st.just(2**40), min_size=1, max_size=20))
def test_occurrences(row):
    first, before = occurrences(np.array([row, row[::-1]]))
    assert first[0].tolist() == [row.index(x) for x in row]
    assert before[1].tolist() == [row[::-1][:t].count(x) for t, x in enumerate(row[::-1])]
