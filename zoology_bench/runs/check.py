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
from zoology_bench.training.machine import seeded

TOLERANCE = 2e-5  # of the largest output; an FFT's rounding spreads about 1e-6 everywhere
PROBE_TOKENS = 2048
SHORT = 128  # the longest input where the length does not matter


def probe_lengths(max_len: int) -> list[int]:
    return sorted({min(7, max_len), min(max_len // 2 + 1, 257), max_len})


def check_gradients(model: Backbone, task: Task) -> None:
    def probe(layer: Layer) -> None:
        x, tokens = _inputs(layer, task, 2, min(task.seq_len, SHORT))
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
        for weight in model.parameters():
            weight.add_(0.05 * torch.randn_like(weight))
        _each_layer(model, partial(_check_layer, task=task, causal=causal))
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
    """Every call meets the same dropout."""
    with seeded():
        y = layer.mix(x.clone(), tokens)
    got = tuple(y.shape) if isinstance(y, Tensor) else f"a {type(y).__name__}"
    require(got == tuple(x.shape), f"returns {got} for an input of shape {tuple(x.shape)}.")
    require(bool(y.isfinite().all()), "returns values that are not finite.")
    return y


def _check_layer(layer: Layer, task: Task, causal: bool) -> None:
    for mode, length in product(("train", "eval"), probe_lengths(task.seq_len)):
        layer.train(mode == "train")
        where = f"at length {length} in {mode} mode"
        rows = max(2, min(length, PROBE_TOKENS // length))
        moves = _sensitivity(layer, task, rows, length)
        even = (torch.arange(rows) % 2 == 0)[:, None].expand(rows, length)
        require(not moves(even), f"mixes the rows of a batch {where}.")
        # Each row is cut at a place of its own; the first, just before its last token.
        cuts = torch.randperm(length).repeat(2)[:rows, None] + 1
        cuts[0] = length - 1
        require(
            not (causal and moves(torch.arange(length) < cuts)),
            f"sees the future {where}. If that is meant, put `causal: false` in its YAML.",
        )


def _sensitivity(layer: Layer, task: Task, rows: int, length: int) -> Callable[[Tensor], bool]:
    """A test: does an output move where its input is kept and all other inputs are replaced?"""
    (x, tokens), (other_x, other_tokens) = (_inputs(layer, task, rows, length) for _ in range(2))
    y = _run(layer, x, tokens)

    def moves(keep: Tensor) -> bool:
        changed = _run(
            layer, x.where(keep[..., None], 2 * other_x), tokens.where(keep, other_tokens)
        )
        return bool(((changed - y).abs().amax(-1)[keep] > TOLERANCE * y.abs().max()).any())

    return moves


def _check_shortcut(model: Backbone, task: Task) -> None:
    """Training computes the last layers at the scored positions only."""
    length = min(task.seq_len, SHORT)
    tokens, at = torch.randint(task.vocab_size, (2, length)), torch.randint(length, (2, 3))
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
