"""What must hold for every file in models/."""

import sys
from functools import cache

import pytest
import torch
from conftest import MODELS, results, write
from op_cases import cases

from zoology_bench.checks import memory as limits
from zoology_bench.checks.model import check_gradients, check_outputs, check_shortcut
from zoology_bench.config import build
from zoology_bench.config.catalog import Catalog
from zoology_bench.config.compose import Composer
from zoology_bench.config.schema import canonical_model
from zoology_bench.mixers import nsa
from zoology_bench.ops import chunks, reference
from zoology_bench.tasks import MQAR
from zoology_bench.training.machine import seeded

VARIANTS = {
    "multi_head_hyena": {"model": "hyena", "model.mixers.hyena.n_heads": 1},
    "canon": {"model": "attention", "model.channel": "mlp", "model.canon": ["attention", "mlp"]},
    "swiglu": {"model": "attention", "model.channel": "swiglu", "model.positions": "learned"},
}
ALL = [*MODELS, *VARIANTS]
QUADRATIC = ("attention", "hybrid", "memory", "moe", "nsa", "selective", "mamba_attention")
QUADRATIC += ("hopfield", "sparse_hopfield", "energy_transformer")


@cache
def composer():
    return Composer(Catalog())


def make(name, length=40, width=8):
    settings = VARIANTS.get(name, {"model": name}) | {"model.d_model": width}
    task = MQAR(vocab_size=16, seq_len=length, num_pairs=1)
    return build.build_model(canonical_model(composer().config(settings)["model"]), task), task


@pytest.mark.parametrize(("width", "length"), [(32, 64), (7, 138), (1, 4)])
@pytest.mark.parametrize("name", ALL)
def test_passes_check_at_any_width_and_length(name, width, length):
    model, task = make(name, length, width)
    check_gradients(model, task)
    check_outputs(model, task)
    check_shortcut(model, task)
    assert model(torch.zeros(2, 1, dtype=torch.long)).shape == (2, 1, 16)


@pytest.mark.parametrize("mixed", [True, False])
@pytest.mark.parametrize("name", ALL)
def test_trains_in_bfloat16(name, mixed):
    model, _ = make(name)
    model = model if mixed else model.bfloat16()
    with torch.autocast("cpu", enabled=mixed):
        loss = model(torch.randint(16, (2, 40))).float().square().mean()
    loss.backward()
    assert all(w.grad.isfinite().all() for w in model.parameters() if w.grad is not None)


@pytest.mark.parametrize("name", ALL)
def test_keeps_its_own_initialisation(name, monkeypatch):
    as_built, layer = [], build.Layer

    def remember(name, mixer, *rest):
        as_built.append({key: value.clone() for key, value in mixer.state_dict().items()})
        return layer(name, mixer, *rest)

    monkeypatch.setattr(build, "Layer", remember)
    final = [layer.mixer.state_dict() for layer in make(name)[0].layers]
    torch.testing.assert_close(final, as_built, rtol=0, atol=0)


@pytest.mark.parametrize("name", ALL)
def test_a_decoder_gives_the_same_logits_and_carries_the_stated_state(name, monkeypatch):
    length, tokens = 38, torch.randint(16, (1, 38))
    monkeypatch.setattr(chunks, "CHUNK", 16)
    model = make(name)[0].double().eval().requires_grad_(False)
    for weight in model.parameters():
        weight += 0.1 * torch.randn_like(weight)
    with seeded():
        expected = model(tokens)

    carried, decode, masked = {}, reference.decode, nsa.masked_attention

    def counting_decode(*arguments):
        outputs, state = decode(*arguments)
        carried.update({object(): part for part in state})
        return outputs, state

    def counting_attention(q, k, v, visible):  # NSA's branches share one cache
        carried.update({id(k): k, id(v): v})
        return masked(q, k, v, visible)

    monkeypatch.setattr(reference, "decode", counting_decode)
    monkeypatch.setattr(nsa, "masked_attention", counting_attention)
    ops = {op.__name__: op for op, _ in cases(1).values()}
    for module in [
        m for path, m in sys.modules.items() if path.startswith("zoology_bench.mixers.")
    ]:
        for op in ops.keys() & vars(module):
            monkeypatch.setattr(module, op, getattr(reference, op))
    with seeded():
        torch.testing.assert_close(model(tokens), expected)

    outside_the_ops = {
        "nsa": -2 * 2 * 8,  # each layer's learned slot is a parameter
        "selective_programmatic": length,  # token ids
        "selective_learned": 7,  # the top gates
        "sparse_hopfield": 2 * 2 * length * 8,  # each layer's keys and values
        "energy_transformer": -2 * 2 * length * 8,  # at each step, its values are its keys
        "hopfield_pooling": 8 + 1,  # a weighted sum, and the sum of the weights
    }
    scalars = sum(part.numel() for part in carried.values()) + outside_the_ops.get(name, 0)
    assert model.state_bytes(length) == 4 * scalars


@pytest.mark.parametrize("name", MODELS)
def test_memory_grows_linearly_with_length_unless_it_attends_to_everything(name):
    largest = []

    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, _, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            largest.append(result.numel() if torch.is_tensor(result) else 0)
            return result

    if name.startswith(QUADRATIC) and name != "hopfield_pooling":
        assert make(name)[0].state_bytes(4096) > 3.9 * make(name)[0].state_bytes(1024)
        return
    model = make(name, 4096)[0]
    short = limits.saved_bytes(model, 1, 1024)
    with Watch():
        long = limits.saved_bytes(model, 1, 4096)
    assert long < 4.2 * short and max(largest) < 4096**2 / 8


LEARN = "model.d_model=32 train.batch_size=32 train.steps=1500 train.valid_every=50"
LEARN += " train.valid_examples=200 train.test_examples=500 logger=none"


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [name for name in MODELS if name not in ("s4d", "hopfield_pooling")]
)
def test_learns_to_recall(cli, name):
    task = "task.vocab_size=8 task.seq_len=8 task.num_pairs=2 train.stop_at=0.72"
    cli("train", f"model={name}", *LEARN.split(), *task.split())
    (record,) = results()
    assert record["test_recall"] > record["guessing"] + 0.15


def test_s4d_which_cannot_look_up_by_content_learns_a_delay(cli):
    write("tasks/delay.yaml", "_target_: delay_task.Delay")
    write(
        "delay_task.py",
        """
        import numpy as np
        from zoology_bench.tasks import IGNORE, Examples

        class Delay:
            vocab_size, seq_len = 8, 16

            def sample(self, n, rng):
                inputs = rng.integers(0, 8, (n, 16))
                return Examples(inputs, np.where(np.arange(16) < 5, IGNORE, np.roll(inputs, 5, 1)))
        """,
    )
    cli("train", "--config-dir", ".", "model=s4d", "task=delay", *LEARN.split())
    assert results()[0]["test_recall"] > 0.99
