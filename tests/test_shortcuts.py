"""Every speed-up gives the loss and the gradients of the plain computation."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from conftest import MODELS, TINY, results
from hypothesis import given
from hypothesis import strategies as st
from op_cases import outputs_and_gradients
from test_models import ALL, make

from zoology_bench.mixers import Attention
from zoology_bench.mixers.layers import linear
from zoology_bench.ops import dense
from zoology_bench.training import loss, module
from zoology_bench.training.batches import pack
from zoology_bench.training.machine import seeded

DATA_DEPENDENT = ("memory", "memory_plus", "moe")  # their shapes depend on what the rows pick
needs_onednn = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="no oneDNN")


def through_onednn(patch):
    patch.setattr(dense, "WIDE_CPU", True)
    patch.setattr(dense, "LEAST_PRODUCTS", 1)


def with_gradients(model, compute):
    with seeded():
        value = compute()
    weights = list(model.parameters())
    return value, torch.autograd.grad(value, weights, allow_unused=True, materialize_grads=True)


def shaken(name, length):
    model, task = make(name, length)
    for weight in model.parameters():
        weight.data += 0.1 * torch.randn_like(weight)  # no bias or gate stays at zero
    return model, task.draw("train", 3)


@needs_onednn
@given(st.tuples(*[st.integers(1, 40)] * 3), st.tuples(*[st.sampled_from([0, 1, 2])] * 2))
def test_onednns_product_equals_torchs_in_any_layout(sizes, layouts):
    def laid_out(x, layout):
        return [x, x.T.contiguous().T, x.repeat(1, 2)[:, : x.shape[1]]][layout]

    def product(op, x, weight, bias):
        return op(*map(laid_out, (x, weight), layouts, strict=True), bias)

    rows, inputs, outputs = sizes
    arguments = [torch.randn(rows, inputs), torch.randn(outputs, inputs), torch.randn(outputs)]
    with pytest.MonkeyPatch.context() as patch:
        through_onednn(patch)
        assert "_Dense" in str(
            dense.dense(*map(torch.nn.Parameter, arguments)).grad_fn.next_functions
        )
        fast = outputs_and_gradients(partial(product, dense.dense), arguments, torch.float)
    plain = outputs_and_gradients(partial(product, F.linear), arguments, torch.float)
    torch.testing.assert_close(fast, plain, atol=1e-4, rtol=1e-4)


@needs_onednn
def test_onednns_product_has_a_second_derivative(monkeypatch):
    def penalty(op, x, weight):
        slopes = torch.autograd.grad(op(x, weight).sin().sum(), (x, weight), create_graph=True)
        return sum(slope.square().sum() for slope in slopes)

    through_onednn(monkeypatch)
    arguments = [torch.randn(5, 3), torch.randn(4, 3)]
    fast, plain = (
        outputs_and_gradients(partial(penalty, op), arguments, torch.float)
        for op in (dense.dense, F.linear)
    )
    torch.testing.assert_close(fast, plain, atol=1e-4, rtol=1e-4)


@needs_onednn
def test_onednns_product_goes_wherever_a_linear_layer_does(monkeypatch):
    through_onednn(monkeypatch)
    layer, x = linear(3, 4), torch.randn(2, 5, 3)
    torch.testing.assert_close(layer(x).relu_(), F.linear(x, layer.weight).relu())
    torch.testing.assert_close(torch.func.vmap(layer)(x), layer(x))
    slope = torch.func.grad(lambda x: layer(x).sum())(x)
    torch.testing.assert_close(slope, layer.weight.sum(0).expand_as(x))


def test_one_head_takes_no_shortcut_past_a_subclass_or_a_hook():
    class Silent(Attention):
        def project(self, x, at=None):
            return [0 * y for y in super().project(x, at)]

    hooked, x = Attention(4), torch.randn(2, 5, 4)
    assert hooked(x).any()
    hooked.value.register_forward_hook(lambda _, __, v: 0 * v)
    assert not hooked(x).any() and not Silent(4)(x).any()


@needs_onednn
@pytest.mark.parametrize("name", ALL)
def test_a_step_equals_the_head_and_all_layers_at_every_position(name, monkeypatch):
    model, rows = shaken(name, 38)
    inputs, targets = torch.tensor(rows.inputs), torch.tensor(rows.targets)
    plain = with_gradients(model, lambda: F.cross_entropy(model(inputs).mT, targets))
    through_onednn(monkeypatch)
    fast = with_gradients(model, lambda: loss.batch_loss(model, pack(rows)))
    torch.testing.assert_close(fast, plain, atol=2e-4, rtol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_a_step_compiles_to_one_graph_that_never_waits_for_the_device(name):
    model, rows = shaken(name, 6)
    graphs = []

    def keep(graph, _):
        graphs.append(graph)
        return graph

    # Without `fullgraph`, a value that is read back from the device also ends a graph.
    compiled = loss.compiled_loss(backend=keep, fullgraph=name in DATA_DEPENDENT)
    fast, plain = (
        with_gradients(model, partial(step, model, pack(rows)))
        for step in (compiled, loss.batch_loss)
    )
    assert len(graphs) == 1
    torch.testing.assert_close(fast, plain)


@pytest.mark.slow
def test_a_compiled_run_learns_the_same_and_says_that_it_was_compiled(cli, monkeypatch):
    asked = []

    def compiled(**options):
        asked.append(options)
        return loss.compiled_loss(backend="aot_eager")

    monkeypatch.setattr(module, "compiled_loss", compiled)
    for backend in ("torch", "compiled"):
        cli("train", *TINY, f"backend={backend}")
    losses = {record["backend"]: record["test_loss"] for record in results()}
    assert losses["compiled"] == pytest.approx(losses["torch"], rel=1e-4)
    assert asked == [{"mode": None}]
