import json
import subprocess
import sys
from itertools import product
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file
from scipy.optimize import brentq
from scipy.spatial.distance import cdist
from scipy.special import softmax

from zoology_bench import retrieve
from zoology_bench.errors import InputError
from zoology_bench.memories import Continuous, Dense, Kanerva, base
from zoology_bench.memories.patterns import noisy, random_patterns
from zoology_bench.memory_studies.trial import END_STATES, end_states
from zoology_bench.ops.association import Association, Separation, Similarity

RULES = list(product(get_args(Similarity), get_args(Separation)))


def bits(*shape):
    return torch.randint(2, shape) * 2.0 - 1


def plain_weights(scores, separation, distance, alpha=1.5):
    if separation in ("identity", "power"):
        sizes = (1 / (1e-6 - scores) if distance else scores) ** (3 if separation == "power" else 1)
        return sizes / np.abs(sizes).sum()
    if separation in ("softmax", "max"):
        return softmax(scores * (1 if separation == "softmax" else 1e9))
    alpha = 2 if separation == "sparsemax" else alpha

    def p(tau):
        return np.maximum(0, (alpha - 1) * (scores - scores.max()) - tau) ** (1 / (alpha - 1))

    return p(brentq(lambda tau: p(tau).sum() - 1, -1.01, 0, xtol=1e-14))


@pytest.mark.parametrize(("similarity", "separation"), RULES)
@pytest.mark.parametrize("alpha", [1.5, 1.3])
def test_each_rule_equals_scipys_distances_and_a_root_finder(
    similarity, separation, alpha, monkeypatch
):
    monkeypatch.setattr(base, "BLOCK", 300)
    patterns, queries = 0.3 * torch.randn(150, 5).double(), 0.3 * torch.randn(5, 5).double()
    state = queries.numpy()
    for _ in range(2):
        scores = {
            "dot": state @ patterns.numpy().T,
            "cosine": 1 - cdist(state, patterns, "cosine"),
            "euclidean": -cdist(state, patterns, "sqeuclidean") / 2,
            "manhattan": -cdist(state, patterns, "cityblock"),
        }[similarity] * (1 if separation in ("identity", "power") else 0.1)
        distance = similarity in ("euclidean", "manhattan")
        state = (
            np.stack([plain_weights(s, separation, distance, alpha) for s in scores])
            @ patterns.numpy()
        )
    ours = retrieve(patterns, queries, 0.1, 2, similarity, separation, alpha=alpha)
    np.testing.assert_allclose(ours, state, atol=1e-7)


def test_the_modern_update_is_attention_also_for_several_memories_at_once():
    patterns, queries = torch.randn(3, 20, 16), torch.randn(3, 7, 16)
    expected = F.scaled_dot_product_attention(queries, patterns, patterns)
    torch.testing.assert_close(retrieve(patterns, queries, beta=0.25), expected)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"similarity": "cosin"}, "Did you mean 'cosine'"),
        ({"beta": 0}, "beta=0"),
        ({"steps": -1}, "steps=-1"),
        ({"queries": torch.ones(4)}, r"must be \(patterns, dim\)"),
        ({"patterns": torch.ones(0, 4)}, r"must be \(patterns, dim\)"),
    ],
)
def test_retrieve_refuses(settings, message):
    with pytest.raises(InputError, match=message):
        retrieve(**{"patterns": torch.ones(2, 4), "queries": torch.ones(1, 4)} | settings)


def test_the_classical_network_follows_hebbian_weights_one_unit_at_a_time():
    patterns, states = bits(6, 20), bits(9, 20)
    weights, expected = (patterns.T @ patterns).fill_diagonal_(0), states.clone()
    for _, state, unit in product(range(2), expected, range(20)):
        state[unit] = (weights[unit] @ state).sign() or state[unit]
    assert torch.equal(Dense(2).recall(patterns, states, 2), expected)


@pytest.mark.parametrize("memory", [Dense(3), Dense(4), Dense(None, 0.7)])
def test_a_dense_memory_gives_each_unit_the_sign_of_lower_energy(memory):
    def energy(state):
        overlaps = (patterns @ state).double()
        return -(overlaps**memory.degree if memory.degree else (0.7 * overlaps).exp()).sum()

    patterns, states = bits(15, 12), bits(9, 12)
    expected = states.clone()
    for state, unit in product(expected, range(12)):
        before = energy(state)
        state[unit] *= -1
        state[unit] *= 1 if energy(state) < before - 1e-9 else -1
    assert torch.equal(memory.recall(patterns, states, 1), expected)


@given(st.sampled_from(RULES), st.sampled_from([0.05, 0.5, 5.0]), st.integers(0, 999))
def test_an_energy_never_rises_and_the_update_is_a_unit_step_down_its_gradient(rule, beta, seed):
    patterns, states = torch.tensor(np.random.default_rng(seed).normal(size=(2, 9, 6)))
    memory = Continuous(Association(*rule), beta)
    if (before := memory.energy(patterns, states)) is None:
        assert rule[0] in ("cosine", "manhattan") or rule[1] in ("identity", "power")
        return
    after, nudge = memory.recall(patterns, states, 1), 1e-6 * torch.eye(6)[0]
    assert (memory.energy(patterns, after) <= before + 1e-9).all()
    slope = (memory.energy(patterns, states + nudge) - before) / 1e-6
    torch.testing.assert_close(slope, (states - after)[:, 0], atol=1e-3, rtol=0)


def test_kanervas_shared_addresses_equal_a_count_over_all_addresses():
    memory, corners = Kanerva(active=0.2), np.array(list(product([0, 1], repeat=12)))
    for distance in range(9):
        both = np.maximum(corners.sum(1), (corners != (np.arange(12) < distance)).sum(1))
        assert memory.shared(12, distance) == pytest.approx((both <= memory.radius(12)).mean())


def test_patterns_have_the_stated_correlation_and_noise():
    patterns = random_patterns(np.random.default_rng(0), (1, 40, 4000), 0.36, 2)[0]
    overlaps = patterns @ patterns.T / 4000
    assert (overlaps[0, 2::2].mean(), overlaps[0, 1::2].mean()) == pytest.approx(
        (0.36, 0), abs=0.03
    )
    assert ((noisy(np.random.default_rng(0), patterns, 0.1) != patterns).sum(1) == 400).all()


def test_end_states_are_classed():
    patterns = random_patterns(np.random.default_rng(0), (1, 12, 500), 0.5, 3)
    states = [patterns[0, 4], patterns[0, ::3].mean(0), patterns[0].mean(0), bits(500)]
    kinds, _ = end_states(patterns, torch.stack(states)[None], 0.9)
    assert [END_STATES[kind] for kind in kinds[0]] == ["pattern", "blend", "average", "other"]
    assert (end_states(bits(1, 2000, 64), bits(1, 20, 64), 0.9)[0] == 3).all()


@pytest.fixture
def capacity(cli):
    def measure(words):
        assert cli("capacity", *words.split(), "out=out").code == 0
        return pd.read_csv("out/table.csv")

    return measure


def test_the_worked_example_to_four_digits(capacity):
    assert capacity("study=worked").iloc[:, 2:].round(4).values.tolist() == [
        [0.7070, 0.2228, 0.0702, 0.8555, 0.7175],
        [0.4819, 0.4597, 0.0584, 0.7884, 0.8004],
        [0.9817, 0.0180, 0.0003, 0.9937, 0.6726],
        [0.9788, 0.0212, 0.0000, 0.9929, 0.6737],
        [0.4718, 0.3162, 0.2120, 0.6826, 0.7014],
    ]


def test_the_identities_hold_and_softmax_is_never_exact(capacity):
    errors = capacity("study=identities trials=2").set_index("claim")["largest error"]
    soft = errors.index.str.contains("expected to fail")
    assert (errors[~soft] < 1e-9).all() and errors[soft].item() > 1e-3


def test_the_classical_cliff_sharpens_with_size(capacity):
    table = capacity("study=cliff dim=50,400 load=0.1,0.24 trials=4")
    (small_low, small_high), (low, high) = table.retrieved.values.reshape(2, 2)
    assert low > 0.98 and high < 0.1 and low - high > small_low - small_high + 0.2
    assert Path("out/figure.pdf").exists() and (table.low <= table.retrieved).all()


def test_the_fitted_softmax_follows_kanervas_memory(capacity):
    table = capacity(
        "study=kanerva count=32 noise=0.1,0.3,0.45 addresses=30000 active=0.003 trials=2"
    )
    real, fitted = table.retrieved.values.reshape(2, 3)
    assert real[0] > 0.9 and real[2] < 0.2 and np.abs(real - fitted).max() < 0.25


def test_the_outer_product_laws(capacity):
    capacity("study=outer trials=6")
    laws = json.loads(Path("out/capacity.json").read_text())["laws"]
    slopes = [float(law.split("^")[1].split(";")[0]) for law in laws]
    assert slopes == pytest.approx([-1, -0.25], abs=0.12)


def test_beta_takes_the_modern_network_from_the_average_through_a_blend_to_a_pattern(capacity):
    table = capacity("memory=modern dim=256 count=16 correlation=0.6 beta=0.0001,0.015,1 trials=2")
    assert table[["average", "blend", "pattern"]].values.round().tolist() == np.eye(3).tolist()
    assert table.retrieved.round().tolist() == [0, 0, 1]


def test_the_nearest_pattern_curve_is_what_the_maximum_retrieves(capacity):
    (row,) = capacity(
        "separation=max count=32 dim=16 noise=0.25 vary=noise queries=500 steps=1"
    ).iloc
    assert row["retrieved"] == pytest.approx(row["nearest pattern"], abs=0.03)


def test_a_studys_size_gives_way_and_an_empty_read_retrieves_nothing(capacity):
    table = capacity("study=kanerva memory=kanerva addresses=1 vary=load load=0.5,2 noise=0")
    assert table.patterns.tolist() == [32, 128] and table.retrieved.max() < 0.05


def test_a_binary_memory_can_end_at_the_average(capacity):
    assert capacity("memory=exponential beta=0.003 count=65 trials=2").average.item() > 0.9


def test_distances_are_exact_far_from_the_origin():
    patterns = 0.1 * torch.randn(50, 16) + 1000
    assert torch.equal(retrieve(patterns, patterns, 1, 1, "euclidean", "max"), patterns)


def test_the_same_patterns_in_any_file_give_the_same_table(capacity):
    rows = bits(40, 16)
    np.save("a.npy", rows.numpy())
    np.save("b.npy", np.asfortranarray(rows.numpy().astype(">i2")))
    save_file({"keys": rows.bfloat16(), "other": torch.ones(1)}, "c.safetensors")
    files = "a.npy", "b.npy", "c.safetensors tensor=keys"
    first, *rest = (capacity(f"memory=dense,modern trials=2 patterns={file}") for file in files)
    assert all(first.equals(other) for other in rest) and first.patterns.max() == 40


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("memory=hopfield", "must be 'classical'"),
        ("nois=0.1", "Did you mean 'noise'"),
        ("vary=dim", "Unknown setting to vary"),
        ("study=clif", "Did you mean 'cliff'"),
        ("study=outer dim=8", "and not dim"),
        ("memory=classical beta=2", "no effect"),
        ("memory=sparse alpha=1.1,2", "alpha has no effect"),
        ("memory=modern patterns=ones.npy dim=8", "dim has no effect"),
        ("memory=[modern,sparse]", "without brackets"),
        ("patterns=positive.npy", "Centre the data"),
        ("count=5 load=2", "not both"),
        ("count=10000000000", "Not enough memory"),
        ("patterns=none.npy", "nor a file"),
        ("patterns=empty.npy", "Cannot read"),
        ("patterns=flat.npy", "must hold (patterns, dim)"),
        ("patterns=nan.npy", "Row 2 of nan.npy is not finite"),
        ("patterns=ones.npy count=3", "has 2 rows"),
        ("patterns=two.safetensors", "Say tensor=NAME"),
    ],
)
def test_bad_input(cli, words, message):
    Path("empty.npy").touch()
    for name, rows in {"flat": [1, 2], "nan": [[1, 2], [np.nan, 1]], "ones": [[1, 1]] * 2}.items():
        np.save(name, rows)
    np.save("positive", torch.rand(9, 4).numpy())
    save_file({"a": torch.ones(2, 2), "b": torch.ones(2, 2)}, "two.safetensors")
    done = cli("capacity", *words.split())
    assert done.code == 2 and message in done.err and not Path("runs").exists()


@pytest.mark.slow
def test_many_patterns_and_queries_stay_within_their_blocks_memory():
    code = """if True:
        import torch
        from zoology_bench import retrieve
        from zoology_bench.training.machine import tune_process
        tune_process()
        retrieve(torch.randn(100_000, 16), torch.randn(5_000, 16))
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    """
    assert int(subprocess.check_output([sys.executable, "-c", code])) < 1_300_000  # kB
