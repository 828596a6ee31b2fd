"""A trained run, scored on task settings that it never saw."""

import math
from dataclasses import dataclass

import torch

from zoology_bench.backbone import Backbone
from zoology_bench.checks.memory import data_bytes
from zoology_bench.checks.model import check_trained
from zoology_bench.codegraph.importing import use_current_code
from zoology_bench.config.build import build_model, build_task
from zoology_bench.config.nested import Config, assign, targets
from zoology_bench.config.overrides import DELETE
from zoology_bench.config.schema import canonical_task
from zoology_bench.config.signatures import locate
from zoology_bench.config.upgrades import earlier_readings
from zoology_bench.errors import FAILURES, InputError, one_line, require
from zoology_bench.evaluation.moved import IN_PLACE, Moved
from zoology_bench.files import write_json
from zoology_bench.records.as_built import built_hash
from zoology_bench.records.columns import evaluation
from zoology_bench.records.fingerprint import code_fingerprint, data_fingerprint, digest
from zoology_bench.records.folder import AGAIN, RunFolder
from zoology_bench.records.record import Record, Scores
from zoology_bench.tasks.base import StoredTask, Task
from zoology_bench.training.machine import accelerator, seeded
from zoology_bench.training.mixer_state import preserved
from zoology_bench.training.scoring import score
from zoology_bench.training.testing import score_test
from zoology_bench.training.weights import restore_model


@dataclass(frozen=True)
class Trained:
    """A finished run, loaded."""

    folder: RunFolder
    config: Config
    record: Record
    task: Task
    model: Backbone


def load_task_of(folder: RunFolder, moved: Moved = IN_PLACE) -> tuple[Config, Task]:
    """The run's config, with the paths that hold today, and its task, whose data is unchanged."""
    config, record = folder.read_config(), folder.kept_result()
    use_current_code(code := moved.code(folder, config["config_dirs"]))
    try:
        for target in targets([config["model"], config["task"]]) if code else ():
            locate({"_target_": target}, str(folder.path))
    except InputError as error:
        raise InputError(f"{error} If its code has moved, give --config-dir.") from error
    problem = InputError(
        f"The task's data has changed since {folder.path} was trained. Train it again."
    )
    for settings in earlier_readings(moved.task(folder, config["task"])):
        try:
            task = build_task(settings := canonical_task(settings))
        except InputError as error:
            problem = error
            continue
        if record is None or data_fingerprint(task) in (None, record.get("task.data")):
            return config | {"task": settings, "config_dirs": code}, task
    raise problem


def load_trained(folder: RunFolder, moved: Moved = IN_PLACE) -> Trained:
    """The model is in evaluation mode, and on the GPU if there is one."""
    folder.read_config()  # says so if it is no run
    record = folder.finished_result()
    config, task = load_task_of(folder, moved)
    with seeded():  # loading a run takes none of the caller's random numbers
        model = build_model(config["model"], task)
    try:
        restore_model(model, folder.checkpoint, torch.device(accelerator({})))
    except InputError as error:
        raise InputError(f"{error} {AGAIN}") from error
    model.eval()
    trained = Trained(folder, config, record, task, model)
    if code_fingerprint(config) != record.code or built_hash(config, task) != config["built"]:
        # Weights that load may still mean something else to today's code.
        cause = f"The code has changed since {folder.path} was trained"
        _require_same_loss(trained, 0.01, cause, "Train it again.")
    elif config["built"]:  # more loosely, as a user's mixer may be noisy
        cause = f"{folder.path} does not load as it was trained"
        _require_same_loss(trained, 0.1, cause, "Keep what its mixers learn or count in buffers.")
    return trained


def _require_same_loss(trained: Trained, tolerance: float, cause: str, remedy: str) -> None:
    valid = trained.task.draw("valid", trained.config["train"]["valid_examples"])
    try:
        with preserved(trained.model), seeded():
            then, now = trained.record.valid_loss or 0, score(trained.model, valid).loss
    except FAILURES as error:
        raise InputError(f"{cause}: it fails with {one_line(error)}. {remedy}") from error
    require(
        math.isclose(now, then, rel_tol=tolerance, abs_tol=tolerance / 5),
        f"{cause}: its validation loss was {then:.4f} and is now {now:.4f}. {remedy}",
    )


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
        with preserved(trained.model):
            result = score_test(trained.model, task, examples)
    except (RuntimeError, IndexError, AssertionError) as error:
        cause = one_line(error)
        raise InputError(f"This model cannot take {task.seq_len} tokens ({cause}).") from error
    check_trained(trained.model, examples, 0, causal=trained.record.causal)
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
