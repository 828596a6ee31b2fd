"""Everything that can be found wrong with a run before it starts."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from zoology_bench.backbone import Backbone
from zoology_bench.checks.memory import data_bytes, parameter_limit, step_bytes
from zoology_bench.checks.model import (
    check_gradients,
    check_initialised,
    check_outputs,
    check_shortcut,
    empty_is_nan,
)
from zoology_bench.checks.task import check_stages, check_task
from zoology_bench.config.build import build_model, build_task
from zoology_bench.config.nested import Config, without
from zoology_bench.config.signatures import check_settings, instantiated
from zoology_bench.errors import FAILURES, InputError, one_line, require
from zoology_bench.ops.backend import use_backend
from zoology_bench.records.as_built import built_hash
from zoology_bench.records.columns import add_model, add_task, new_record
from zoology_bench.records.folder import RunFolder
from zoology_bench.records.record import Record
from zoology_bench.tasks.base import StoredTask, Task
from zoology_bench.training.batches import fixed_rows, trained_on
from zoology_bench.training.curriculum import stages_of
from zoology_bench.training.logs import captured_logs
from zoology_bench.training.machine import accelerator
from zoology_bench.training.optimizer import make_optimizer, parameter_groups
from zoology_bench.training.recipe import Recipe
from zoology_bench.training.weights import load_weights

if TYPE_CHECKING:
    from lightning import Trainer


class Checked(NamedTuple):
    """What the checks have learned of a run."""

    outline: Record  # with the model's layers and sizes, and the task's splits
    memory: int  # bytes, at the least
    stages: list[str]  # the names of the curriculum's
    built: str | None  # see records/as_built.py


def preflight(config: Config, elsewhere: bool = False) -> Checked:
    """Raises an InputError for a run that would fail, or mislead.

    If it will run `elsewhere`, this machine's devices say nothing about it.
    """
    if elsewhere:
        config = config | {"backend": "torch"}
    if elsewhere and config["trainer"]:
        config["trainer"] = config["trainer"] | {"accelerator": "cpu", "devices": 1}
    settings, recipe = config["model"], Recipe(**config["train"])
    trainer = _checked_trainer(config["trainer"], recipe)
    task, device = build_task(config["task"]), accelerator(config["trainer"])
    require(
        config["backend"] != "kernels" or device == "cuda",
        f"backend=kernels needs a CUDA device, and this run would use the {device}.",
    )
    require(
        trained_on(task, recipe) == "answers" or not task.input_layer,
        "train.loss=next_token needs tokens as inputs, and this task has its own input layer.",
    )
    stored = task.sizes if isinstance(task, StoredTask) else {}
    held_out = recipe.valid_examples + stored.get("test", recipe.test_examples)
    training = fixed_rows(task, recipe) or recipe.batch_rows(task.seq_len)
    memory = data_bytes(task, held_out + training)
    length = check_task(task)
    check_stages(task, stages := stages_of(task, recipe))
    require(
        config["backend"] != "compiled" or stages[-1].task is task,
        "backend=compiled needs rows of one shape, and on a ladder they change at every step.",
    )
    with parameter_limit(task, settings["d_model"], device), empty_is_nan():
        model = build_model(settings, task).to(device)
    check_initialised(model)
    if config["init_from"]:
        load_weights(model, RunFolder(Path(config["init_from"])).checkpoint)
    _check_optimizer(model, recipe)
    # The short probes come first: they name a faulty layer, and a full-length one may not fit.
    with use_backend(config["backend"]):
        check_gradients(model, task)
        memory += step_bytes(model, task, recipe, length, device)
    with use_backend("torch"):  # a kernel's reduced precision would look like a leak
        check_outputs(model, task, causal=settings["causal"])
        check_shortcut(model, task)
        if trainer and trainer.precision != "32-true":
            _check_at_precision(model, task, trainer, settings["causal"])
    add_model(outline := new_record(config, ""), model, task)
    add_task(outline, task)
    return Checked(outline, memory, [stage.name for stage in stages], built_hash(config, task))


def _check_optimizer(model: Backbone, recipe: Recipe) -> None:
    parameter_groups(model, recipe)
    if recipe.optimizer != {"_target_": "torch.optim.AdamW"}:  # the first to be made takes seconds
        try:
            make_optimizer(model, recipe)
        except FAILURES as error:
            raise InputError(f"train.optimizer: {one_line(error)}") from error


def _check_at_precision(model: Backbone, task: Task, trainer: Trainer, causal: bool) -> None:
    """Positions that a mixer counts in bfloat16, say, run together beyond 256."""

    def complex_ones() -> set[str]:
        tensors = [*model.named_parameters(), *model.named_buffers()]
        return {name for name, tensor in tensors if tensor.is_complex()}

    before, setting = complex_ones(), f"trainer.precision={trainer.precision}"
    with captured_logs(None):
        trainer.precision_plugin.convert_module(model)
    for name in sorted(before - complex_ones()):
        raise InputError(
            f"{setting} would drop the imaginary part of the complex {name}. Use a mixed precision."
        )
    try:
        with trainer.precision_plugin.forward_context():
            check_outputs(model, task, causal=causal)
    except InputError as error:
        raise InputError(f"With {setting}: {error}") from error


def _checked_trainer(settings: Config, recipe: Recipe) -> Trainer | None:
    if not settings:
        return None  # Lightning takes seconds to import
    from lightning import Trainer

    from zoology_bench.training.trainer import make_trainer

    # These may also be dicts of objects, by any names.
    check_settings(Trainer, without(settings, "callbacks", "logger", "plugins"), "trainer")
    try:
        with captured_logs(None):
            return make_trainer(instantiated(settings), recipe)
    except FAILURES as error:
        problem = one_line(error)
        raise InputError(problem if "trainer." in problem else f"trainer: {problem}") from error
