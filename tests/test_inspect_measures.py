"""Each measure of `inspect`, on weights whose answer is known."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from zoology_bench import mixers
from zoology_bench.inspection import heads, mistakes, stored
from zoology_bench.inspection.votes import CLASSES, SOURCES, Norm, Part, Votes, classify

TOKENS = torch.tensor([[5, 6, 7, 8, 5, 6, 7, 8]])
AT = torch.arange(8)[None]
EYE = torch.eye(8)


def disturbed(mixer):
    for weight in mixer.parameters():
        nn.init.normal_(weight, std=0.4)
    return mixer.eval().requires_grad_(False)


def summary(weights, keys=None):
    measures = heads.measure(weights[None, None], keys, TOKENS, AT)
    flat = {name: x[0].T for name, x in measures.items()}
    return heads.summarise("layer", flat, flat)[0]


def test_the_worked_example_is_a_collision():
    columns = [[0.1, 0.1, 0.1, 0], [1.4, 2.6, 1.2, -0.5], [2.9, 1.1, 1.6, 0.2]]
    parts = [Part(s, s, torch.tensor([c])) for s, c in zip(SOURCES, columns, strict=False)]
    votes = Votes(parts, torch.eye(4))
    rows = votes.candidates(0, range(4), "abcd")
    assert [row["probability"] for row in rows] == pytest.approx(
        [0.561, 0.308, 0.125, 0.005], abs=6e-4
    )
    assert rows[0]["context"] - rows[1]["context"] == pytest.approx(-1.2)
    assert CLASSES[classify(votes.by_source(0))] == "memory outvotes the context"


@pytest.mark.parametrize(
    ("context", "memory", "expected"),
    [
        ([2, 0, 0], [1, 0, 0], "the votes agree"),
        ([2, 0, 0], [0, 1, 0], "the context decides"),
        ([2, 0, 0], [0, 0, 0], "the context decides"),
        ([0, 0.6, 0], [2, 0, 0], "memory alone decides"),
        ([0, 0.8, 0], [2, 0, 0], "memory outvotes the context"),
        ([3, 2, 0], [0, 2, 3], "neither decides alone"),
        ([0, 0, 0], [0, 0, 0], "neither decides alone"),
    ],
)
def test_classes(context, memory, expected):
    votes = torch.tensor([[0.0] * 3, context, memory, [0] * 3])
    assert CLASSES[classify(votes)] == CLASSES[classify(votes + torch.randn(4, 1))] == expected


@pytest.mark.parametrize("centred", [True, False])
def test_the_shares_of_a_norm_add_up_and_its_bias_stands_apart(centred):
    gain, bias, *vectors = torch.randn(5, 6) + 1
    parts = Norm(gain, bias, 0.1, centred).split([Part("", "context", x[None]) for x in vectors])
    plain = (F.layer_norm if centred else F.rms_norm)(sum(vectors), [6], gain, eps=0.1)
    torch.testing.assert_close(sum(part.vectors[0] for part in parts[:-1]), plain)
    assert parts[-1].source == "bias" and parts[-1].vectors[0].equal(bias)


def test_heads_of_known_kinds():
    previous = summary(EYE[[0, 0, 1, 2, 3, 4, 5, 6]])
    assert (previous["previous token"], previous["induction"], previous["entropy"]) == (1, 0, 0)
    assert previous["regime"] == "one pattern" and math.isnan(previous["null slot"])
    assert previous["first token"] == pytest.approx(1 / 7)
    assert summary(EYE[[0, 0, 0, 0, 1, 2, 3, 4]])["induction"] == 1
    assert summary(EYE[[0] * 8])["first token"] == 1

    even = summary(F.normalize(torch.ones(8, 8).tril(), 1))
    assert even["entropy"] == pytest.approx(1) and even["regime"] == "everything"
    pair = summary((EYE + EYE[[0, 0, 1, 2, 3, 4, 5, 6]]) / 2)
    assert (pair["regime"], pair["in regime"]) == ("a cluster", pytest.approx(5 / 7))
    assert pair["entropy"] == pytest.approx(np.mean(1 / np.log2(np.arange(2, 9))))


def test_a_null_slot_is_not_the_first_token():
    row = summary(torch.cat([torch.full((8, 1), 0.75), EYE[[0, 0, 0, 0, 1, 2, 3, 4]] / 4], 1))
    assert (row["null slot"], row["induction"]) == (0.75, 0.25)
    assert row["first token"] == pytest.approx(3 / 28) and row["previous token"] == pytest.approx(
        1 / 28
    )


def test_separation_looks_at_the_keys_read_so_far():
    first, keys = EYE[[0] * 8], 3 * EYE[None, :, None]
    assert summary(first, keys)["separation"] == 1
    keys[0, 6] = keys[0, 0]  # a twin of the key that is read, seen by two queries of seven
    assert summary(first, keys)["separation"] == pytest.approx(5 / 7)


def test_likeness_skips_padding():
    x = torch.tensor([[[1.0, 0], [2, 0], [0, 3], [7, 7]]])
    assert heads.likeness(x, torch.tensor([[True, True, True, False]])) == pytest.approx(1 / 3)


def test_a_long_map_keeps_its_peaks():
    weights = torch.eye(1000)[None, heads.map_queries(999)]
    row = summary(EYE)
    (drawn,) = heads.maps({"layer": weights}, [row], ["x"] * 1000)
    assert np.shape(drawn.weights) == (128, 250) and drawn.weights[-1][-1] == 1
    assert (drawn.queries[-1], drawn.keys[-1]) == ("1000", "997")


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("Attention", {"n_heads": 2}),
        ("SlidingWindow", {"n_heads": 2, "window": 3}),
        ("Scatterbrain", {"n_heads": 2, "window": 3}),
        ("Hopfield", {"n_heads": 2, "steps": 2, "learn_beta": True, "beta": 2.0}),
        ("Hopfield", {"null_slot": True, "separation": "sparsemax", "similarity": "cosine"}),
        ("Hopfield", {"separation": "identity"}),
        ("Based", {"n_heads": 2}),
        ("Pooling", {"kind": "hopfield"}),
        ("Pooling", {"kind": "mean"}),
    ],
)
def test_attention_weights_reproduce_the_output(kind, settings):
    mixer, x = disturbed(getattr(mixers, kind)(8, **settings)), torch.randn(2, 9, 8)
    at = torch.tensor([[0, 4, 8], [7, 2, 5]])
    weights, _ = mixer.attention_weights(x, at)
    values = (mixer.qkv[2] if kind == "Based" else mixer.value)(x).unflatten(
        -1, (weights.shape[1], -1)
    )
    if settings.get("null_slot"):
        values = torch.cat([mixer.null[1].expand(2, 1, -1, -1), values], 1)
    read = mixer.out(torch.einsum("bhts,bshd->bthd", weights, values).flatten(2))
    torch.testing.assert_close(read, mixer(x)[[[0], [1]], at], atol=1e-4, rtol=1e-4)


def test_the_energy_transformer_is_its_attention_plus_its_memory():
    mixer, x = disturbed(mixers.EnergyTransformer(8, n_heads=2, rate=0.5)), torch.randn(1, 8, 8)
    read = torch.einsum("bhts,bshd->bthd", *mixer.attention_weights(x, AT))
    attention = 0.5 * read.reshape(1, 8, 2, 8).sum(2) @ mixer.query.weight
    torch.testing.assert_close(attention + mixer.from_memory(x), mixer(x))


@pytest.mark.parametrize("kind", ["MLP", "SwiGLU", "MoE", "ProductKeyMemory", "MemoryPlus"])
def test_stored_rows_add_up_to_the_output_without_its_biases(kind):
    settings = {"slots": 16, "n_heads": 3} if "Memory" in kind else {}
    mixer, x = disturbed(getattr(mixers, kind)(8, **settings)), torch.randn(20, 8)
    for name, weight in mixer.named_parameters():
        weight *= not name.endswith(("down.bias", "out.bias"))
    rows, writes, count = mixer.stored_rows(x)
    torch.testing.assert_close(writes.sum(1), mixer(x[None])[0])
    for ids, sizes in zip(rows, writes.norm(dim=-1), strict=True):
        assert ids[sizes > 0].bincount(minlength=count).le(1).all() and ids.max() < count


def test_rows_that_each_store_one_fact():
    mlp = mixers.MLP(4, expand=2).requires_grad_(False)
    mlp.up.weight[:] = 20 * torch.eye(8, 4)  # row i fires on input i, and writes i + 1
    mlp.down.weight[:] = torch.eye(4, 8).roll(1, 0)
    inputs = torch.tensor([[1.0, 0, 0, 0], [0, 1, 1, 0], [1, 0, 0, 0.05]])
    counts = {"rows": 8, "fire per token": 4 / 3, "ever fire": 3, "ever read": 4, "tokens": 3}
    assert stored.usage(mlp.stored_rows, inputs) == counts
    rows = stored.strongest(
        mlp.stored_rows, torch.tensor([0, 1.0, 3, 0]), lambda x: x, "abcd".__getitem__
    )
    assert [(row["row"], row["share"]) for row in rows] == [(2, 0.75), (1, 0.25)]
    assert rows[0]["votes for"].startswith("d (+60.00)")


def test_auroc_counts_pairs_and_needs_enough_of_them():
    rng = np.random.default_rng(0)
    positive = rng.random(80) < 0.4
    scores = rng.integers(0, 4, 80) + 1.0 * positive
    scores[:5] = np.nan
    ones, others = scores[5:][positive[5:], None], scores[5:][~positive[5:]]
    assert mistakes.auroc(scores, positive) == pytest.approx(
        ((ones > others) + (ones == others) / 2).mean()
    )
    assert math.isnan(mistakes.auroc(scores[:15], positive[:15]))
    wrong = torch.arange(40) < 20
    (row,) = mistakes.blending({"layer": 0.1 + 0.8 * wrong[:, None]}, wrong)
    assert (row["AUROC"], row["entropy when wrong"]) == (1, pytest.approx(0.9))


def test_bins_weigh_by_their_answers():
    rows = mistakes.binned({"value": [*range(24)], "recall": [1.0, 0.0] * 12, "n": [3, 1] * 12})
    assert rows == [{"from": i, "to": i + 1, "recall": 0.75, "answers": 4} for i in range(0, 24, 2)]
