"""The flat columns that name a run, in its record and in W&B."""

from collections.abc import Sequence

from zoology_bench.backbone import Backbone
from zoology_bench.runs.fingerprint import data_fingerprint
from zoology_bench.runs.record import FORMAT, SHORT_NAMES
from zoology_bench.runs.schema import Config, flatten, without
from zoology_bench.runs.tasks import describe_task
from zoology_bench.tasks.base import Task
from zoology_bench.tasks.bigrams import HITS, PARTS
from zoology_bench.tasks.ladder import LOAD
from zoology_bench.training.capacity import capacity
from zoology_bench.training.curriculum import Curriculum
from zoology_bench.training.outcome import Point, capacity_growth
from zoology_bench.training.scoring import Score


def flat_settings(config: Config) -> Config:
    flat = flatten(without(config, "logger", "runs_dir", "config_dirs", "backend", "save_every"))
    return {short: flat[key] for key, short in SHORT_NAMES.items()} | without(flat, *SHORT_NAMES)


def describe_data(task: Task) -> Config:
    return {"task.data": data} if (data := data_fingerprint(task)) else {}


def describe_model(model: Backbone, task: Task) -> Config:
    total, non_embedding = model.count_parameters()
    return {
        "layers": " > ".join(layer.name for layer in model.layers),
        "params_total": total,
        "params_non_embedding": non_embedding,
        "state_bytes": model.state_bytes(task.seq_len),
    }


def describe_evaluation(settings: Config, task: Task, test: Score) -> Config:
    named = flatten(without(settings, "name"), "task.") | describe_data(task)
    return {"format": FORMAT} | named | describe_task(task) | describe_score(test)


def describe_score(test: Score) -> Config:
    scores = {
        "test_recall": test.recall,
        "test_loss": test.loss,
        "test_class_recall": test.class_recall,
    }
    return scores | _describe_hits(test) | test.counts | {"slices": test.slices}


def describe_stages(curriculum: Curriculum) -> Config:
    """Each stage that was trained on: when it began, and whether the one before was passed."""
    if len(curriculum.stages) == 1:
        return {}
    stages = [
        {"stage": stage + 1, "name": curriculum.stages[stage].name, "step": step, "earned": earned}
        for stage, step, earned in curriculum.entries
    ]
    return {"stages": stages, "stages_offered": len(curriculum.stages)}


def describe_capacity(test: Score, outcome: str) -> Config:
    """A stalled run has none: it never learned the task, so its memory was not measured."""
    pairs, at_least = (None, None) if outcome == "stalled" else capacity(test.slices[LOAD])
    return {"capacity": pairs, "capacity_at_least": at_least}


def describe_growth(curve: Sequence[Point], outcome: str) -> Config:
    measured = outcome not in ("stalled", "solved")
    return {"capacity_growth": capacity_growth(curve) if measured else None}


def _describe_hits(test: Score) -> Config:
    """A text may have no hits."""
    columns = test.slices.get(HITS, {})
    if not (names := columns.get("value")):
        return {}
    loss, n = (dict(zip(names, columns[key], strict=True)) for key in ("loss", "n"))
    losses = {f"test_loss_{part}": loss.get(part) for part in PARTS}
    return losses | {"hit_share": n.get("hits", 0) / sum(n.values())}
