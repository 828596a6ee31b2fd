import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from op_cases import cases, outputs_and_gradients

from zoology_bench.ops import head, reference
from zoology_bench.ops.positions import rotary

NAMES = list(cases(1))


def assert_equals_reference(op, arguments, dtype, tolerance):
    fast = outputs_and_gradients(op, arguments, dtype)
    slow = outputs_and_gradients(getattr(reference, op.__name__), arguments, torch.double)
    for ours, theirs in zip(fast, slow, strict=True):
        assert (ours - theirs).abs().max() <= tolerance * (1 + theirs.abs().max())


@pytest.mark.parametrize("length", [1, 63, 257])
@pytest.mark.parametrize("name", NAMES)
def test_outputs_and_gradients_equal_the_reference(name, length):
    assert_equals_reference(*cases(length)[name], torch.double, 1e-9)


@given(st.sampled_from(NAMES), st.integers(2, 70), st.sampled_from([0.01, 1.0, 20.0]))
def test_float32_is_close_at_any_length_and_decay(name, length, decay):
    torch.manual_seed(length)
    assert_equals_reference(*cases(length, decay)[name], torch.float, 2e-3)


@pytest.mark.parametrize("dtype", [torch.float, torch.bfloat16])
@pytest.mark.parametrize("decay", [0.0, 1e4])
@pytest.mark.parametrize("name", NAMES)
def test_extreme_decays_stay_finite(name, decay, dtype):
    results = outputs_and_gradients(*cases(130, decay)[name], dtype)
    assert results[0].dtype == dtype and all(x.isfinite().all() for x in results)


@pytest.mark.parametrize("scale", [1.0, 1000.0])  # the second underflows the target's probability
def test_the_fused_head_equals_cross_entropy_across_blocks(monkeypatch, scale):
    monkeypatch.setattr(head, "CPU_BLOCK", 7 * 11)
    targets = torch.randint(11, (30,)).where(torch.rand(30) < 0.7, -100)
    arguments = [scale * torch.randn(30, 5), torch.randn(11, 5)]
    fast, slow = (
        outputs_and_gradients(lambda *x, op=op: op(*x, targets), arguments, torch.double)
        for op in (head.head_loss, reference.head_loss)
    )
    torch.testing.assert_close(fast, slow)


@pytest.mark.parametrize("dim", [1, 7, 8])
def test_rotary_scores_depend_on_the_distance_alone(dim):
    q, k = (rotary(torch.randn(dim).expand(1, 9, 1, dim))[0, :, 0] for _ in range(2))
    scores = q @ k.T
    torch.testing.assert_close(scores[1:, 1:], scores[:-1, :-1])
    assert dim == 1 or not torch.allclose(scores[0, 0], scores[1, 0])


def test_rotary_turns_by_the_papers_angles():
    angles = 3 * torch.tensor([1.0, 10_000**-0.5])
    turned = rotary(torch.tensor([1.0, 0, 1, 0]).expand(1, 4, 1, 4))[0, 3, 0]
    torch.testing.assert_close(turned, torch.stack([angles.cos(), angles.sin()], -1).flatten())
