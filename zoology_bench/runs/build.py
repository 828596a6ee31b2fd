"""A canonical config to its objects."""

from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from torch import nn

from zoology_bench.backbone import Backbone, Layer
from zoology_bench.errors import InputError, one_line, require
from zoology_bench.mixers.canon import Canon
from zoology_bench.runs.bind import locate, signature
from zoology_bench.runs.schema import NO_MIXER, Config, without
from zoology_bench.tasks.base import Task


def build_task(task: Config) -> Task:
    built: Task = _construct(without(task, "name"), "task")
    for name in ("vocab_size", "seq_len", "sample"):
        require(hasattr(built, name), f"task: {task['_target_']} has no `{name}`.")
    return built


def build_model(model: Config, task: Task) -> Backbone:
    """Weights come from torch's global generator."""
    width, depth = model["d_model"], model["n_layers"]
    layers = []
    shared: dict[str, Any] = {}
    for index in range(depth):
        supplied = {
            "d_model": width,
            "max_len": task.seq_len,
            "layer_idx": index,
            "n_layers": depth,
            "shared": shared,
        }
        for names in (model["sequence"], model["channel"]):
            name = names[index % len(names)]
            if name != NO_MIXER:
                where = f"model.mixers.{name}"
                mixer = _construct(model["mixers"][name], where, **supplied)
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
    )


def _construct(settings: Config, where: str, **supplied: Any) -> Any:
    target = locate(settings, where)
    arguments = {key: supplied[key] for key in supplied.keys() & signature(target).named}
    try:
        for key, value in without(settings, "_target_").items():
            nested = isinstance(value, dict | list) and value
            arguments[key] = instantiate(value, _convert_="all") if nested else value
        return target(**arguments)
    except Exception as error:
        cause = error.__cause__ if isinstance(error, InstantiationException) else error
        raise InputError(f"{where}: {one_line(cause or error)}") from error
