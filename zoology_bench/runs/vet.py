"""Everything that can be found wrong with a run before it starts."""

from zoology_bench.errors import InputError, one_line, require
from zoology_bench.ops.backend import use_backend
from zoology_bench.runs import limits
from zoology_bench.runs.bind import bind
from zoology_bench.runs.build import build_model
from zoology_bench.runs.check import check_gradients, check_outputs
from zoology_bench.runs.describe import describe_model
from zoology_bench.runs.logs import captured_logs
from zoology_bench.runs.record import Record
from zoology_bench.runs.schema import Config
from zoology_bench.runs.tasks import build_task, check_stages, check_task
from zoology_bench.training.batches import fixed_rows, trained_on
from zoology_bench.training.curriculum import stages_of
from zoology_bench.training.machine import accelerator
from zoology_bench.training.optimizer import parameter_groups
from zoology_bench.training.recipe import Recipe


def vet(config: Config, elsewhere: bool = False) -> tuple[Record, int]:
    """Returns the model's size, and the least memory that the run needs.

    If it will run `elsewhere`, this machine's devices say nothing about it.
    """
    if elsewhere:
        trainer = config["trainer"] and config["trainer"] | {"accelerator": "cpu", "devices": 1}
        config = config | {"backend": "torch", "trainer": trainer}
    _vet_trainer(config["trainer"])
    model, recipe = config["model"], Recipe(**config["train"])
    task, device = build_task(config["task"]), accelerator(config["trainer"])
    require(
        config["backend"] != "kernels" or device == "cuda",
        f"backend=kernels needs a CUDA device, and this run would use the {device}.",
    )
    require(
        trained_on(task, recipe) == "answers" or not hasattr(task, "input_layer"),
        "train.loss=next_token needs tokens as inputs, and this task has its own input layer.",
    )
    held_out = recipe.valid_examples + getattr(task, "sizes", {}).get("test", recipe.test_examples)
    training = fixed_rows(task, recipe) or recipe.batch_rows(task.seq_len)
    memory = limits.data_bytes(task, held_out + training)
    length = check_task(task)
    check_stages(task, stages := stages_of(task, recipe))
    require(
        config["backend"] != "compiled" or stages[-1].task is task,
        "backend=compiled needs rows of one shape, and on a ladder they change at every step.",
    )
    with limits.parameter_limit(task, model["d_model"], device):
        built = build_model(model, task).to(device)
    parameter_groups(built, recipe)
    # The short probes come first: they name a faulty layer, and a full-length one may not fit.
    with use_backend(config["backend"]):
        check_gradients(built, task)
        memory += limits.step_bytes(built, task, recipe, length, device)
    with use_backend("torch"):  # a kernel's reduced precision would look like a leak
        check_outputs(built, task, causal=model["causal"])
    return describe_model(built, task), memory


def _vet_trainer(settings: Config) -> None:
    if not settings:
        return  # Lightning takes seconds to import
    from lightning import Trainer

    from zoology_bench.training.trainer import make_trainer

    bind(Trainer, settings, "trainer")
    try:
        with captured_logs(None):
            make_trainer(settings)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"trainer: {one_line(error)}") from error
