"""A hash of what a user's code builds, which may depend on files that no config names."""

from contextlib import suppress
from typing import Any

import numpy as np
import torch

from zoology_bench.backbone import Backbone
from zoology_bench.config.build import build_model
from zoology_bench.config.nested import Config, targets
from zoology_bench.errors import FAILURES
from zoology_bench.records.fingerprint import digest
from zoology_bench.tasks.base import Task
from zoology_bench.training.machine import seeded
from zoology_bench.training.mixer_state import foreign_attributes

KNOWN = ("zoology_bench.", "torch.")  # what these build follows from their settings
ROWS, LONGEST = 16, 512


def built_hash(config: Config, task: Task) -> str | None:
    """None unless the model or the task comes from a user's code."""
    parts: dict[str, Any] = {}
    if _is_foreign(config["model"]):
        first, second = (_describe(config["model"], task) for _ in range(2))
        # What differs from one build to the next, such as a time, says nothing.
        parts["model"] = {name: x for name, x in first.items() if x == second.get(name)}
    if _is_foreign(config["task"]) and not task.fingerprint:
        rows = task.sample_held_out(max(ROWS, task.fewest_held_out), np.random.default_rng(0))
        parts["task"] = [rows.inputs.tolist(), rows.targets.tolist()]
    return digest(parts) if parts else None


def _is_foreign(settings: Config) -> bool:
    return any(not target.startswith(KNOWN) for target in targets(settings))


@seeded()
def _describe(settings: Config, task: Task) -> dict[str, str]:
    model = build_model(settings, task)
    parts = [*model.named_parameters(), *model.named_buffers(), *foreign_attributes(model)]
    described = {name: _summary(value) for name, value in parts}
    with suppress(*FAILURES):  # it may need a GPU, or another length
        described |= {"outputs": _summary(_outputs(model, task))}
    return described


@torch.no_grad()
def _outputs(model: Backbone, task: Task) -> list[torch.Tensor]:
    """They show settings wherever those are kept. Noise opens the gates that start at zero."""
    for weight in (weight for weight in model.parameters() if weight.requires_grad):
        weight.add_(0.1 * torch.randn_like(weight))
    tokens = torch.randint(task.vocab_size, (2, min(task.seq_len, LONGEST)))
    return [model.train(training).hidden(tokens) for training in (False, True)]


def _summary(value: Any) -> str:
    """Tensors count to three digits, as their last ones depend on the processor."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
        value = torch.tensor(value.copy())
    if isinstance(value, torch.Tensor):
        numbers = value.detach().to_dense().flatten().cpu()
        numbers = (torch.view_as_real(numbers) if numbers.is_complex() else numbers).flatten()
        weighted = numbers.double() @ torch.arange(1, len(numbers) + 1, dtype=torch.double).sin()
        return f"{tuple(value.shape)} {float(weighted):.3g}"
    if isinstance(value, list | tuple):
        return repr([*map(_summary, value)])
    if isinstance(value, dict):
        return repr({key: _summary(item) for key, item in value.items() if isinstance(key, str)})
    return repr(value) if isinstance(value, bool | int | float | str) else type(value).__name__
