"""Refuse what cannot fit in memory before anything large is allocated.

The figures are lower bounds, so that nothing that would fit is refused.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from zoology_bench.backbone import Backbone
from zoology_bench.checks.model import short_length
from zoology_bench.errors import FAILURES, InputError, one_line
from zoology_bench.tasks.base import Task
from zoology_bench.training.machine import PARAMETER_BYTES, require_fits
from zoology_bench.training.mixer_state import preserved
from zoology_bench.training.recipe import Recipe

TOKEN_BYTES = 28  # inputs, targets, a slice, and their packed copy


def data_bytes(task: Task, rows: int) -> int:
    """The memory for that many rows, which must fit."""
    needed = rows * task.seq_len * TOKEN_BYTES
    require_fits(needed, f"{rows:,} examples of task.seq_len={task.seq_len}")
    return needed


@contextmanager
def parameter_limit(task: Task, d_model: int, device: str) -> Iterator[None]:
    """Stops a model while it is being built. A new parameter's pages are not yet in use."""
    what = f"model.d_model={d_model} with task.vocab_size={task.vocab_size}"
    require_fits(PARAMETER_BYTES * task.vocab_size * d_model, what, device)
    sizes: dict[int, int] = {}

    def count(module: nn.Module, name: str, weight: nn.Parameter) -> None:
        sizes[id(weight)] = 0 if nn.parameter.is_lazy(weight) else weight.numel()
        require_fits(PARAMETER_BYTES * sum(sizes.values()), f"the parameters at {what}", device)

    with nn.modules.module.register_module_parameter_registration_hook(count):
        yield


def step_bytes(model: Backbone, task: Task, recipe: Recipe, trained: int, device: str) -> int:
    """Parameters, and what the backward pass keeps for rows of length `trained`.

    It is measured on two short inputs, and scaled.
    """
    length = short_length(model, task)
    try:
        per_row = saved_bytes(model, 2, length) - saved_bytes(model, 1, length)
    except FAILURES as error:
        raise InputError(f"The model cannot run on {length} tokens: {one_line(error)}") from error
    needed = per_row * recipe.batch_rows(trained) * trained // length
    needed += PARAMETER_BYTES * model.count_parameters()[0]
    size = "batch_size" if recipe.batch_size else "batch_tokens"
    what = f"a step of train.{size}={getattr(recipe, size)} at task.seq_len={task.seq_len}"
    require_fits(needed, what, device)
    return needed


def saved_bytes(model: Backbone, rows: int, length: int) -> int:
    """What the forward pass keeps for the backward pass."""
    saved = {}  # holding each storage keeps its address from being used again

    def note(tensor: torch.Tensor) -> torch.Tensor:
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor.detach()

    tokens = torch.zeros(rows, length, dtype=torch.long, device=model.head.device)
    with preserved(model), torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        model.hidden(tokens, tokens[:, :1])
    return sum(storage.nbytes() for storage in saved.values())
