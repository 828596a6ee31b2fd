import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from zoology_bench.tasks import IGNORE, MQAR
from zoology_bench.tasks.sampling import avoiding, distinct, weighted_distinct


@st.composite
def tasks(draw):
    pairs = draw(st.integers(1, 12))
    return MQAR(
        vocab_size=2 * pairs + draw(st.integers(2, 200)),
        seq_len=4 * pairs + 2 * draw(st.integers(0, 20)),
        num_pairs=pairs,
        filler=draw(st.sampled_from(["zero", "random"])),
        power=draw(st.sampled_from([0.01, 1.0, 4.0])),
    )


@given(tasks(), st.integers(0, 2**32))
def test_a_dictionary_reading_only_the_inputs_finds_exactly_the_targets(task, seed):
    examples = task.sample(8, np.random.default_rng(seed))
    context = 2 * task.num_pairs
    assert examples.inputs.min() >= 0 and examples.inputs.max() < task.vocab_size
    for row, targets, distances in zip(
        examples.inputs.tolist(), examples.targets, examples.slices["distance"], strict=True
    ):
        memory = dict(zip(row[:context:2], row[1:context:2], strict=True))
        assert len(set(memory.values())) == task.num_pairs == (targets != IGNORE).sum()
        assert 0 < min(memory) <= max(memory) < task.vocab_size // 2 <= min(memory.values())
        # Filler that repeated a key would be answered here, and have no target.
        assert [IGNORE] * context + [memory.get(x, IGNORE) for x in row[context:]] == [*targets]
        for position in np.flatnonzero(targets != IGNORE):
            assert distances[position] == position - row.index(row[position])


def test_only_the_given_generator_is_used():
    task = MQAR(filler="random")
    first = task.sample(5, np.random.default_rng(1))
    np.random.seed(7)
    assert (first.inputs == task.sample(5, np.random.default_rng(1)).inputs).all()
    assert (first.inputs != task.sample(5, np.random.default_rng(2)).inputs).any()


def test_answering_in_storage_order_scores_the_guessing_level():
    task = MQAR(num_pairs=8)
    examples = task.sample(5000, np.random.default_rng(0))
    answers = examples.targets[examples.targets != IGNORE].reshape(5000, 8)
    assert (answers == examples.inputs[:, 1:16:2]).mean() == pytest.approx(task.guessing, abs=0.01)


@pytest.mark.parametrize("high", [4, 12])  # one for each way of drawing
def test_distinct_is_uniform_over_ordered_pairs(high):
    drawn = distinct(np.random.default_rng(0), 30_000, 2, 0, high)
    _, counts = np.unique(drawn, axis=0, return_counts=True)
    assert len(counts) == high * (high - 1)
    assert stats.chisquare(counts).pvalue > 0.001


def test_weighted_distinct_agrees_with_numpys_choice():
    rng, weights = np.random.default_rng(0), np.arange(1, 7) ** -0.99
    ours = weighted_distinct(rng, 4000, 3, weights)
    theirs = [rng.choice(6, 3, replace=False, p=weights / weights.sum()) for _ in range(4000)]
    table = [np.bincount(np.ravel(drawn)) for drawn in (ours, theirs)]
    assert stats.chi2_contingency(table).pvalue > 0.001


def test_avoiding_is_uniform_over_the_rest():
    drawn = avoiding(np.random.default_rng(0), np.array([[5, 0], [2, 3]]), 4000, 6)
    for row, allowed in zip(drawn, ([1, 2, 3, 4], [0, 1, 4, 5]), strict=True):
        values, counts = np.unique(row, return_counts=True)
        assert values.tolist() == allowed
        assert stats.chisquare(counts).pvalue > 0.001
