"""What every model must pass before it trains: shape, independent rows, causality, gradients.

Layers are probed one at a time, so that a fault has a name.
"""

from collections.abc import Callable
from functools import partial
from itertools import product

import torch
from torch import Tensor

from zoology_bench.backbone import Backbone, Layer
from zoology_bench.errors import InputError, one_line, require
from zoology_bench.ops.indexing import take
from zoology_bench.tasks.base import Task
from zoology_bench.training.lengths import takes
from zoology_bench.training.machine import seeded

TOLERANCE = 2e-5  # of the largest output; an FFT's rounding spreads about 1e-6 everywhere
PROBE_TOKENS = 4096
SHORT = 128  # the longest input where the length does not matter


def short_length(model: Backbone, task: Task) -> int:
    """A cheap length for probes, unless a mixer takes only some lengths, such as whole chunks."""
    length = min(task.seq_len, SHORT)
    return length if takes(model, length) else task.seq_len


def check_gradients(model: Backbone, task: Task) -> None:
    """Each layer must pass finite gradients back."""
    length = short_length(model, task)

    def probe(layer: Layer) -> None:
        x, tokens = _inputs(layer, task, 2, length)
        y = _run(layer, x.requires_grad_(), tokens)
        require(y.requires_grad, "passes no gradient back.")
        y.backward(torch.randn_like(y))
        for name, weight in [("its input", x), *layer.mixer.named_parameters()]:
            finite = weight.grad is None or bool(weight.grad.sum().isfinite())
            require(finite, f"has a gradient for {name} that is not finite.")

    with seeded(), model.head.device:
        _each_layer(model, probe)


@torch.no_grad()
def check_outputs(model: Backbone, task: Task, *, causal: bool = True) -> None:
    """Spoils the weights, so pass a model built for the purpose."""
    with seeded(), model.head.device:
        # A gate or projection that starts at zero would hide a leak until training opens it.
        for weight in (weight for weight in model.parameters() if weight.requires_grad):
            weight.add_(0.05 * torch.randn_like(weight) * (weight.abs() < 1e-3))
        shorter = sorted({7, min(task.seq_len // 2 + 1, 257)})
        lengths = [*(n for n in shorter if n < task.seq_len and takes(model, n)), task.seq_len]
        _each_layer(model, partial(_check_layer, task=task, lengths=lengths, causal=causal))
        _check_shortcut(model, task)


def _each_layer(model: Backbone, probe: Callable[[Layer], None]) -> None:
    for index, layer in enumerate(model.layers):
        try:
            probe(layer)
        except Exception as error:
            verb = "" if isinstance(error, InputError) else "fails with "
            name = f"Layer {index + 1}, '{layer.name}' ({type(layer.mixer).__name__}),"
            raise InputError(f"{name} {verb}{one_line(error)}") from error


def _inputs(layer: Layer, task: Task, rows: int, length: int) -> tuple[Tensor, Tensor]:
    # Few distinct tokens, so that mixers which look for repeats find some.
    tokens = torch.randint(min(task.vocab_size, length), (rows, length))
    return torch.randn(rows, length, *layer.norm.normalized_shape), tokens


def _run(layer: Layer, x: Tensor, tokens: Tensor) -> Tensor:
    """Every call meets the same dropout, and the same running statistics."""
    buffers = {name: buffer.clone() for name, buffer in layer.named_buffers()}
    with seeded():
        y = layer.mix(x.clone(), tokens)
    for name, buffer in layer.named_buffers() if not x.requires_grad else []:
        if name in buffers and buffers[name].shape == buffer.shape:
            buffer.copy_(buffers[name])
    got = tuple(y.shape) if isinstance(y, Tensor) else f"a {type(y).__name__}"
    require(got == tuple(x.shape), f"returns {got} for an input of shape {tuple(x.shape)}.")
    require(bool(y.isfinite().all()), "returns values that are not finite.")
    return y


def _check_layer(layer: Layer, task: Task, lengths: list[int], causal: bool) -> None:
    for mode, length in product(("train", "eval"), lengths):
        layer.train(mode == "train")
        where = f"at length {length} in {mode} mode"
        first_row = torch.tensor([[True], [False]]).expand(2, length)
        require(not _moves(layer, task, first_row), f"mixes the rows of a batch {where}.")
        require(
            not (causal and _moves(layer, task, torch.arange(length) < _cuts(length)[:, None])),
            f"sees the future {where}. If that is meant, put `causal: false` in its YAML.",
        )


def _cuts(length: int) -> Tensor:
    """Where to part past from future, a row each. If not everywhere: the last token, the
    roundest positions, which is where chunks end, and some at random."""
    rows = max(8, PROBE_TOKENS // length)
    cuts = (torch.randperm(max(1, length - 1)) + 1).tolist()
    roundest = sorted(cuts, key=lambda cut: -(cut & -cut))[: rows // 2]
    return torch.tensor([*dict.fromkeys([max(cuts), *roundest, *cuts])][:rows])


def _moves(layer: Layer, task: Task, keep: Tensor) -> bool:
    """Does an output move where its input is kept and all other inputs are replaced?"""
    (x, tokens), (other_x, other_tokens) = (_inputs(layer, task, *keep.shape) for _ in range(2))
    y = _run(layer, x, tokens)
    changed = _run(layer, x.where(keep[..., None], 2 * other_x), tokens.where(keep, other_tokens))
    return bool(((changed - y).abs().amax(-1)[keep] > TOLERANCE * y.abs().max()).any())


def _check_shortcut(model: Backbone, task: Task) -> None:
    """Training computes the last layers at the scored positions only."""
    length = short_length(model, task)
    tokens, at = (
        torch.randint(task.vocab_size, (2, length)),
        torch.randint(length, (2, max(1, min(3, length // 2)))),
    )
    outputs = []
    for picks in (None, at):
        with seeded():
            outputs.append(model.eval().hidden(tokens, picks))
    names = ", ".join(f"'{layer.name}'" for layer in model.layers[model.last_mixing :])
    require(
        outputs[1].shape[:2] == at.shape
        and torch.allclose(take(outputs[0], at), outputs[1], atol=1e-3),
        f"The last layers ({names}) give other outputs at the scored positions alone than in the "
        "whole sequence. Check their `at` argument and `positionwise` flag.",
    )
