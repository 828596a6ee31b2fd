"""Canonical settings to the model and the task."""

from functools import partial
from typing import Any

import torch
from torch import nn

from zoology_bench.backbone import Backbone, Layer
from zoology_bench.config.nested import Config, without
from zoology_bench.config.schema import NO_MIXER
from zoology_bench.config.signatures import check_settings, construct, locate
from zoology_bench.errors import FAILURES, InputError, one_line, require
from zoology_bench.mixers.canon import Canon
from zoology_bench.tasks.base import Task, as_task


def stack(model: Config) -> list[tuple[int, str, str]]:
    """Each layer's block, its slot in the block, and its mixer's name."""
    return [
        (index, slot, name)
        for index in range(model["n_layers"])
        for slot in ("sequence", "channel")
        if (name := model[slot][index % len(model[slot])]) != NO_MIXER
    ]


def build_model(model: Config, task: Task) -> Backbone:
    """Weights come from torch's global generator."""
    width, depth = model["d_model"], model["n_layers"]
    layers = []
    shared: dict[str, Any] = {}
    for index, _, name in stack(model):
        supplied = {
            "d_model": width,
            "max_len": task.seq_len,
            "layer_idx": index,
            "n_layers": depth,
            "shared": shared,
        }
        where = f"model.mixers.{name}"
        mixer = construct(model["mixers"][name], where, **supplied)
        require(isinstance(mixer, nn.Module), f"{where} is not a torch.nn.Module.")
        canon = Canon(width, model["canon_taps"]) if name in model["canon"] else None
        layers.append(Layer(f"canon+{name}" if canon else name, mixer, width, canon))
    built = Backbone(
        layers,
        vocab_size=task.vocab_size,
        d_model=width,
        learned_positions=task.seq_len if model["positions"] == "learned" else 0,
        tie_head=model["tie_head"],
        dropout=model["dropout"],
        init_std=model["init_std"],
        input_layer=_task_layer(task, task.input_layer, "task.input_layer", width),
        before_head=_task_layer(task, task.head, "task.head", width),
    )
    if any(map(nn.parameter.is_lazy, built.parameters())):
        _give_shapes(built, task.seq_len)
    return built


@torch.no_grad()
def _give_shapes(model: Backbone, length: int) -> None:
    """torch's lazy layers get their weights at their first input."""
    try:
        model.eval().hidden(torch.zeros(1, length, dtype=torch.long))
    except FAILURES as error:
        raise InputError(f"The model cannot run on {length} tokens: {one_line(error)}") from error
    model.train()


def _task_layer(task: Task, path: str | None, where: str, width: int) -> nn.Module | None:
    sizes = {"d_model": width, "max_len": task.seq_len, "vocab_size": task.vocab_size}
    return construct({"_target_": path}, where, **sizes) if path else None


def build_task(task: Config) -> Task:
    """A setting marked `_partial_` becomes a function that makes tasks, as a mixture's `base`."""
    makers = {
        key: partial(_make, without(value, "_partial_"))
        for key, value in task.items()
        if isinstance(value, dict) and value.get("_partial_")
    }
    built = construct(without(task, "name") | makers, "task")
    try:
        return as_task(built)
    except FAILURES as error:
        raise InputError(f"task: {one_line(error)}") from error


def _make(base: Config, /, **entry: Any) -> Any:
    """One setting of a mixture, checked like any task's."""
    target = locate(base, "base")
    try:
        return target(**check_settings(target, without(base, "_target_") | entry, ""))
    except InputError as error:
        raise InputError(f"In {entry}: {error}") from error
