"""A model's canonical settings to the model."""

from typing import Any

from torch import nn

from zoology_bench.backbone import Backbone, Layer
from zoology_bench.errors import require
from zoology_bench.mixers.canon import Canon
from zoology_bench.runs.bind import construct
from zoology_bench.runs.schema import NO_MIXER, Config
from zoology_bench.tasks.base import Task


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
    return Backbone(
        layers,
        vocab_size=task.vocab_size,
        d_model=width,
        learned_positions=task.seq_len if model["positions"] == "learned" else 0,
        tie_head=model["tie_head"],
        dropout=model["dropout"],
        init_std=model["init_std"],
        input_layer=_end(task, "input_layer", width),
        before_head=_end(task, "head", width),
    )


def _end(task: Task, name: str, width: int) -> nn.Module | None:
    """The input layer or head that the task names, if any."""
    target = getattr(task, name, None)
    sizes = {"d_model": width, "max_len": task.seq_len, "vocab_size": task.vocab_size}
    return construct({"_target_": target}, f"task.{name}", **sizes) if target else None
