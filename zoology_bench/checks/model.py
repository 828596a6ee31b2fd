"""What every model must pass: shape, gradients, independent rows and causality, on real rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product

import numpy as np
import torch
from torch import Tensor

from zoology_bench.backbone import Backbone
from zoology_bench.checks.leaks import make_probe, require_no_leak
from zoology_bench.checks.watching import Mix, watched_pass
from zoology_bench.errors import InputError, require
from zoology_bench.ops.backend import use_backend
from zoology_bench.ops.indexing import take
from zoology_bench.tasks.base import Task
from zoology_bench.tasks.examples import IGNORE, Examples
from zoology_bench.training.batches import pack
from zoology_bench.training.lengths import takes
from zoology_bench.training.machine import seeded

# Of a mixer's largest output. An FFT's rounding spreads about 1e-6 everywhere; more once trained.
TOLERANCE, TRAINED_TOLERANCE = 2e-5, 2e-4
PROBE_TOKENS = 4096
STEPS_A_PROBE, MOST_PROBES = 125, 16  # after training, for about 1% of its time
SHORT = 128  # the longest input where the length does not matter


def short_length(model: Backbone, task: Task) -> int:
    """A cheap length for probes, unless a mixer takes only some lengths, such as whole chunks."""
    length = min(task.seq_len, SHORT)
    return length if takes(model, length) else task.seq_len


@contextmanager
def empty_is_nan() -> Iterator[None]:
    """In the body, `torch.empty` and its like give NaN in place of whatever was in memory."""
    before = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode("warn")
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(before)


def check_initialised(model: Backbone) -> None:
    """For a model that was built under `empty_is_nan`."""
    if names := [name for name, weight in model.named_parameters() if weight.isnan().any()]:
        raise InputError(
            f"These weights are never initialised: {', '.join(names[:6])}. If their library leaves "
            "that to a parent model, give that to Adapter as `initialise`."
        )


def check_gradients(model: Backbone, task: Task) -> None:
    """Each layer must give finite outputs, and pass finite gradients back."""

    def probe(index: int, mix: Mix, x: Tensor) -> Tensor:
        x = x.detach().requires_grad_()
        y = mix(x.clone())
        require(bool(y.isfinite().all()), "returns values that are not finite.")
        require(y.requires_grad, "passes no gradient back.")
        y.backward(torch.randn_like(y), retain_graph=True)  # a later layer may share a part of it
        for name, weight in [("its input", x), *model.layers[index].mixer.named_parameters()]:
            finite = weight.grad is None or bool(weight.grad.sum().isfinite())
            require(finite, f"has a gradient for {name} that is not finite.")
        return y.detach()

    tokens = _real_rows(model, task, 2)[:, : short_length(model, task)]
    watched_pass(model, tokens, None, probe)


@torch.no_grad()
@seeded()
def check_outputs(model: Backbone, task: Task, *, causal: bool = True) -> None:
    """Spoils the weights, so pass a model built for the purpose."""
    # A gate or projection that starts at zero would hide a leak until training opens it.
    for weight in (weight for weight in model.parameters() if weight.requires_grad):
        weight.add_(0.05 * torch.randn_like(weight) * (weight.abs() < 1e-3))
    shorter = sorted({7, min(task.seq_len // 2 + 1, 257)})
    lengths = [*(n for n in shorter if n < task.seq_len and takes(model, n)), task.seq_len]
    cuts = {length: _cuts(length).to(model.head.device) for length in lengths}
    rows = _real_rows(model, task, max(2, *map(len, cuts.values())))
    for training, length in product((True, False), lengths):
        tokens = rows[: max(2, len(cuts[length])), :length]
        past = torch.arange(length, device=rows.device) < cuts[length][:, None]
        future = make_probe(tokens, past.expand_as(tokens)) if causal else None
        require_no_leak(model.train(training), tokens, future, TOLERANCE)
    watched_pass(model, rows[:2], None, _finite)


@torch.no_grad()
@seeded()
def check_shortcut(model: Backbone, task: Task) -> None:
    """Training computes the last layers at the scored positions only."""
    length = short_length(model, task)
    tokens = _real_rows(model, task, 2)[:, :length]
    at = torch.randint(length, (2, max(1, min(3, length // 2))), device=tokens.device)
    whole, picked = (watched_pass(model.eval(), tokens, picks, _finite) for picks in (None, at))
    again = watched_pass(model, tokens, None, _finite)
    noise = float((again - whole).abs().max())
    names = ", ".join(f"'{layer.name}'" for layer in model.layers[model.last_mixing :])
    require(
        torch.allclose(take(whole, at), picked, atol=1e-3 + 2 * noise),
        f"The last layers ({names}) give other outputs at the scored positions alone than in the "
        "whole sequence. Check their `at` argument and `positionwise` flag.",
    )


@torch.no_grad()
@seeded()
def check_trained(model: Backbone, valid: Examples, steps: int, *, causal: bool) -> None:
    """A leak may open during training. Here the future begins right after a scored position."""
    length, device = valid.inputs.shape[1], model.head.device
    scored = torch.from_numpy(np.argwhere(valid.targets != IGNORE))
    probes = min(MOST_PROBES, 1 + steps // STEPS_A_PROBE)
    with use_backend("torch"):  # a kernel's reduced precision would look like a leak
        for training in (True, *[False] * probes):
            rows, places = scored[torch.randint(len(scored), [_rows(length)])].T
            tokens, at, _ = (part.to(device) for part in pack(valid.rows(rows.numpy())))
            past = (torch.arange(length) <= places[:, None]).to(device)
            future = make_probe(tokens, past, at) if causal else None
            require_no_leak(
                model.train(training), tokens, future, TRAINED_TOLERANCE, ", once trained"
            )


def _finite(_: int, mix: Mix, x: Tensor) -> Tensor:
    require(bool((y := mix(x)).isfinite().all()), "returns values that are not finite.")
    return y


def _rows(length: int) -> int:
    return max(8, PROBE_TOKENS // length)


def _real_rows(model: Backbone, task: Task, n: int) -> Tensor:
    """Tokens (n, task.seq_len)."""
    rng = np.random.default_rng(0)
    inputs = rng.permutation(task.sample_held_out(max(n, task.fewest_held_out), rng).inputs)[:n]
    padded = np.pad(inputs.astype(np.int64), [(0, 0), (0, task.seq_len - inputs.shape[1])])
    return torch.from_numpy(padded).to(model.head.device)


def _cuts(length: int) -> Tensor:
    """Where to part past from future, a row each. If not everywhere: the last token, the
    roundest positions, which is where chunks end, and some at random."""
    rows = _rows(length)
    cuts = (torch.randperm(max(1, length - 1)) + 1).tolist()
    roundest = sorted(cuts, key=lambda cut: -(cut & -cut))[: rows // 2]
    return torch.tensor([*dict.fromkeys([max(cuts), *roundest, *cuts])][:rows])
