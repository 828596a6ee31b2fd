import pytest
import torch
from conftest import TINY, results
from test_memories import RULES

from zoology_bench import load_model, load_task, retrieve
from zoology_bench.checks.model import check_gradients, check_outputs, check_shortcut
from zoology_bench.mixers import EnergyTransformer, Hopfield, Pooling


def test_at_its_defaults_it_trains_to_attentions_numbers(cli):
    for name in ("attention", "hopfield"):
        cli("train", *TINY, f"model={name}")
    attention, hopfield = results()
    assert hopfield["test_loss"] == pytest.approx(attention["test_loss"], rel=1e-6)


@pytest.mark.parametrize(("similarity", "separation"), RULES)
def test_each_position_retrieves_from_its_prefix_as_the_untrained_memory_does(
    similarity, separation
):
    rule = {"similarity": similarity, "separation": separation}
    mixer, x = (
        Hopfield(8, positions="none", steps=3, **rule).double(),
        torch.randn(1, 6, 8).double(),
    )
    mixer.value = mixer.key
    q, k = mixer.query(x[0]), mixer.key(x[0])
    expected = torch.cat(
        [retrieve(k[: t + 1], q[t, None], mixer.beta, 3, **rule) for t in range(6)]
    )
    torch.testing.assert_close(mixer(x)[0], mixer.out(expected))


@pytest.mark.parametrize(("similarity", "separation"), RULES)
def test_every_rule_passes_check_with_every_option_on(similarity, separation):
    options = {"similarity": similarity, "separation": separation, "n_heads": 2, "steps": 2}
    options |= {"null_slot": True, "learn_beta": separation in ("softmax", "sparsemax", "entmax")}
    task = load_task("mqar", vocab_size=16, seq_len=12, num_pairs=2)
    model = load_model("hopfield", task, d_model=8, mixers={"hopfield": options | {"tied": True}})
    check_gradients(model, task)
    with torch.autocast("cpu"):
        assert model(torch.randint(16, (2, 12))).isfinite().all()
    check_outputs(model, task)
    check_shortcut(model, task)
    assert model.layers[0].mixer.key is model.layers[0].mixer.query


def test_a_learned_beta_is_a_fixed_one_and_the_null_slot_takes_what_nothing_matches():
    x = torch.randn(2, 5, 8)
    fixed, learned = Hopfield(8, beta=3.0), Hopfield(8, beta=1.0, learn_beta=True)
    learned.load_state_dict(fixed.state_dict() | {"log_gain": torch.tensor([3.0]).log()})
    torch.testing.assert_close(learned(x), fixed(x))

    mixer = Hopfield(8, positions="none", null_slot=True).requires_grad_(False)
    mixer.query.bias += 10
    mixer.key.bias -= 10
    torch.testing.assert_close(mixer(x), mixer.out(mixer.null[1, 0]).expand_as(x))


def test_the_non_causal_energy_transformer_descends_its_energy():
    mixer, x = (
        EnergyTransformer(16, n_heads=2, rate=0.1, causal=False).double(),
        torch.randn(3, 9, 16).double(),
    )
    g = mixer.norm(x).detach().requires_grad_()
    torch.testing.assert_close(mixer.force(g), -torch.autograd.grad(mixer.energy(g).sum(), g)[0])
    energies = []
    for mixer.steps in range(13):
        energies.append(mixer.energy(mixer.norm(x + mixer(x))))
    assert (torch.stack(energies).diff(dim=0) < 0).all()


@pytest.mark.parametrize("kind", ["hopfield", "mean", "max"])
def test_pooling_equals_pooling_each_prefix(kind):
    mixer, x = Pooling(8, kind=kind), 30 * torch.randn(6, 8)
    pool = {
        "hopfield": lambda x: (
            (mixer.key(x) @ mixer.query / 8**0.5).softmax(0)[:, 0] @ mixer.value(x)
        ),
        "mean": lambda x: mixer.value(x).mean(0),
        "max": lambda x: mixer.value(x).amax(0),
    }[kind]
    torch.testing.assert_close(
        mixer(x[None])[0], mixer.out(torch.stack([pool(x[: t + 1]) for t in range(6)]))
    )


def test_hopfield_pooling_finds_the_witness(cli):
    words = "model=hopfield_pooling model.d_model=16 task=bags task.seq_len=32 logger=none"
    cli("train", *words.split(), "train.lr=1e-2", "train.steps=600", "train.test_examples=500")
    assert results()[0]["test_recall"] > 0.99
