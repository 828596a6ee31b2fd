"""The flat columns that name a run, in its record and in W&B."""

from zoology_bench.backbone import Backbone
from zoology_bench.runs.record import SHORT_NAMES
from zoology_bench.runs.schema import Config, flatten, without
from zoology_bench.tasks.base import Task


def describe_settings(config: Config) -> Config:
    flat = flatten(without(config, "logger", "runs_dir", "config_dirs", "backend"))
    return {short: flat[key] for key, short in SHORT_NAMES.items()} | without(flat, *SHORT_NAMES)


def describe_model(model: Backbone, task: Task) -> Config:
    total, non_embedding = model.count_parameters()
    return {
        "layers": " > ".join(layer.name for layer in model.layers),
        "params_total": total,
        "params_non_embedding": non_embedding,
        "state_bytes": model.state_bytes(task.seq_len),
    }


def describe_task(task: Task) -> Config:
    return {name: getattr(task, name, None) for name in ("chance", "guessing")}
