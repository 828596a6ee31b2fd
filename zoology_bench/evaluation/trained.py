"""A trained run, scored on task settings that it never saw."""

import math
from dataclasses import dataclass

from zoology_bench.backbone import Backbone
from zoology_bench.checks.memory import data_bytes
from zoology_bench.codegraph.importing import use_current_code
from zoology_bench.config.build import build_model, build_task
from zoology_bench.config.nested import Config, assign
from zoology_bench.config.overrides import DELETE
from zoology_bench.config.schema import canonical_task
from zoology_bench.errors import InputError, one_line, require
from zoology_bench.files import write_json
from zoology_bench.records.columns import evaluation
from zoology_bench.records.fingerprint import code_fingerprint, data_fingerprint, digest
from zoology_bench.records.folder import AGAIN, RunFolder
from zoology_bench.records.record import Record, Scores
from zoology_bench.tasks.base import StoredTask, Task
from zoology_bench.training.machine import accelerator, seeded
from zoology_bench.training.scoring import score
from zoology_bench.training.testing import score_test
from zoology_bench.training.weights import load_weights


@dataclass(frozen=True)
class Trained:
    """A finished run, loaded."""

    folder: RunFolder
    config: Config
    record: Record
    task: Task
    model: Backbone


def load_task_of(folder: RunFolder) -> Task:
    """The run's task. Its files must be as they were."""
    config, record = folder.read_config(), folder.kept_result()
    use_current_code(config["config_dirs"])
    task = build_task(canonical_task(config["task"]))
    data = data_fingerprint(task)
    require(
        record is None or data in (None, record.get("task.data")),
        f"The task's data has changed since {folder.path} was trained. Train it again.",
    )
    return task


def load_trained(folder: RunFolder) -> Trained:
    """The model is in evaluation mode, and on the GPU if there is one."""
    config, record = folder.read_config(), folder.finished_result()
    task = load_task_of(folder)
    with seeded():  # loading a run takes none of the caller's random numbers
        model = build_model(config["model"], task)
    try:
        load_weights(model, folder.checkpoint)
    except InputError as error:
        raise InputError(f"{error} {AGAIN}") from error
    model.to(accelerator({})).eval()
    if code_fingerprint(config) != record.code:
        # Weights that load may still mean something else to today's code.
        now = score(model, task.draw("valid", config["train"]["valid_examples"])).loss
        require(
            math.isclose(now, record.valid_loss or 0, rel_tol=0.01, abs_tol=0.002),
            f"The code has changed since {folder.path} was trained: its validation loss was "
            f"{record.valid_loss:.4f} and is now {now:.4f}. Train it again.",
        )
    return Trained(folder, config, record, task, model)


def changed_task(trained: Trained, changes: Config) -> Config:
    """The run's task settings with those changes, if the model can be scored on them."""
    config = {"task": dict(trained.config["task"])}
    for key, value in changes.items():
        require(key.startswith("task."), f"evaluate changes task.* settings only, not {key}.")
        require(value is not DELETE, f"~{key}: give it a value instead.")
        assign(config, key, value)
    settings = canonical_task(config["task"])
    task = _build(trained, settings)
    require(
        task.vocab_size == trained.task.vocab_size,
        f"task.vocab_size cannot change: the model learned {trained.task.vocab_size} tokens.",
    )
    require(
        (task.input_layer, task.head) == (trained.task.input_layer, trained.task.head),
        "This task needs another input_layer or head than the model was trained with.",
    )
    data_bytes(task, trained.config["train"]["test_examples"])
    return settings


def evaluate(trained: Trained, settings: Config) -> Scores:
    """Scores the test split of a task from `changed_task`, and keeps the result with the run."""
    task = _build(trained, settings)
    trained.model.require_length(task.seq_len)
    rows = trained.config["train"]["test_examples"]
    if isinstance(task, StoredTask) and task.fingerprint != trained.task.fingerprint:
        examples = task.as_test(rows)
    else:
        examples = task.draw("test", rows)
    try:
        result = score_test(trained.model, task, examples)
    except (RuntimeError, IndexError, AssertionError) as error:
        cause = one_line(error)
        raise InputError(f"This model cannot take {task.seq_len} tokens ({cause}).") from error
    scores = evaluation(settings, task, result, stalled=trained.record.outcome == "stalled")
    scores.state_bytes = trained.model.state_bytes(task.seq_len)
    if examples.facts is not None:
        scores.ceiling = None  # it depends on the training
    write_json(trained.folder.evaluations / f"{digest(settings)}.json", scores.flat())
    return scores


def _build(trained: Trained, settings: Config) -> Task:
    """A task that would count its own vocabulary gets the model's."""
    if isinstance(trained.task, StoredTask):
        before = trained.config["task"]
        return trained.task.after_training(
            **{k: v for k, v in settings.items() if v != before.get(k)}
        )
    counts = settings.get("vocab_size", 0) is None
    return build_task(settings | {"vocab_size": trained.task.vocab_size} if counts else settings)
