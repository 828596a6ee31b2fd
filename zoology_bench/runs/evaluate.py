"""A trained run, scored on task settings that it never saw."""

import math
import pickle
from dataclasses import dataclass

import torch

from zoology_bench.backbone import Backbone
from zoology_bench.errors import InputError, one_line, require
from zoology_bench.runs import limits
from zoology_bench.runs.build import build_model
from zoology_bench.runs.catalog import make_importable
from zoology_bench.runs.compose import assign
from zoology_bench.runs.describe import describe_capacity, describe_data, describe_evaluation
from zoology_bench.runs.fingerprint import code_fingerprint, data_fingerprint, digest
from zoology_bench.runs.grid import Settings
from zoology_bench.runs.record import AGAIN, Record, RunFolder, write_json
from zoology_bench.runs.schema import Config, canonical_task
from zoology_bench.runs.tasks import ENDS, build_task
from zoology_bench.tasks.base import Task
from zoology_bench.training.batches import draw
from zoology_bench.training.machine import accelerator
from zoology_bench.training.scoring import score
from zoology_bench.training.testing import score_test


@dataclass(frozen=True)
class Trained:
    folder: RunFolder
    config: Config
    record: Record
    task: Task
    model: Backbone


def load_trained(folder: RunFolder) -> Trained:
    config, record = folder.read_config(), folder.kept_result()
    if record is None or record["status"] != "finished":
        raise InputError(
            f"{folder.path} has no trained model: it is unfinished, diverged or damaged."
        )
    make_importable(config["config_dirs"])
    task = build_task(canonical_task(config["task"]))
    require(
        data_fingerprint(task) == record.get("task.data"),
        f"The task's data has changed since {folder.path} was trained. Train it again.",
    )
    model = build_model(config["model"], task)
    try:
        model.load_state_dict(torch.load(folder.checkpoint, "cpu", weights_only=True))
    except (OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
        problem = f"Cannot load {folder.checkpoint}: it is damaged, or the model's code has changed"
        raise InputError(f"{problem} ({one_line(error)}). {AGAIN}") from error
    model.to(accelerator({})).eval()
    if code_fingerprint(config) != record["code"]:
        # Weights that load may still mean something else to today's code.
        now = score(model, draw(task, "valid", config["train"]["valid_examples"])).loss
        require(
            math.isclose(now, record["valid_loss"], rel_tol=0.01, abs_tol=0.002),
            f"The code has changed since {folder.path} was trained: its validation loss was "
            f"{record['valid_loss']:.4f} and is now {now:.4f}. Train it again.",
        )
    return Trained(folder, config, record, task, model)


def changed_task(trained: Trained, changes: Settings) -> Config:
    config = {"task": dict(trained.config["task"])}
    for key, value in changes.items():
        require(key.startswith("task."), f"evaluate changes task.* settings only, not {key}.")
        assign(config, key, value)
    settings = canonical_task(config["task"])
    task = _build(trained, settings)
    require(
        task.vocab_size == trained.task.vocab_size,
        f"task.vocab_size cannot change: the model learned {trained.task.vocab_size} tokens.",
    )
    for name in ENDS:
        same = getattr(task, name, None) == getattr(trained.task, name, None)
        require(same, f"This task needs another {name} than the model was trained with.")
    limits.data_bytes(task, trained.config["train"]["test_examples"])
    return settings


def evaluate(trained: Trained, settings: Config) -> Record:
    """Scores the test split of a task from `changed_task`, and keeps the result with the run."""
    task = _build(trained, settings)
    trained.model.require_length(task.seq_len)
    if hasattr(task, "as_test") and describe_data(task) != describe_data(trained.task):
        examples = task.as_test()
    else:
        examples = draw(task, "test", trained.config["train"]["test_examples"])
    try:
        result = score_test(trained.model, task, examples)
    except (RuntimeError, IndexError, AssertionError) as error:
        cause = one_line(error)
        raise InputError(f"This model cannot take {task.seq_len} tokens ({cause}).") from error
    evaluation = describe_evaluation(settings, task, result) | {
        **({} if examples.facts is None else {"ceiling": None}),  # it depends on the training
        "state_bytes": trained.model.state_bytes(task.seq_len),
    }
    if evaluation.get("criterion") == "capacity":
        evaluation |= describe_capacity(result, trained.record["outcome"])
    write_json(trained.folder.evaluations / f"{digest(settings)}.json", evaluation)
    return evaluation


def _build(trained: Trained, settings: Config) -> Task:
    """A task that would count its own vocabulary gets the model's."""
    if after_training := getattr(trained.task, "after_training", None):
        before = trained.config["task"]
        return after_training(**{k: v for k, v in settings.items() if v != before.get(k)})
    counts = settings.get("vocab_size", 0) is None
    return build_task(settings | {"vocab_size": trained.task.vocab_size} if counts else settings)
