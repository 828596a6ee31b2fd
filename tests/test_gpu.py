"""What only a CUDA device can show. `make gpu-check` runs it."""

import copy
import os
from contextlib import nullcontext
from functools import partial

import pytest
import torch
from conftest import BRIEF, MODELS, TASKS, TINY, results, stop_after
from op_cases import cases
from test_models import ALL, make
from test_ops import NAMES, assert_equals_reference
from test_resume import RUN, numbers
from test_shortcuts import DATA_DEPENDENT, with_gradients

from zoology_bench.ops.backend import use_backend
from zoology_bench.training.batches import Batch, pack
from zoology_bench.training.loss import batch_loss

pytestmark = pytest.mark.gpu

WAITING = (*DATA_DEPENDENT, "h3", "s4d", "sparse_hopfield")
LADDER = ["task=mqar_ladder", "model.d_model=32", "model.canon=true", "train.steps=30"]
LADDER += ["train.valid_examples=64", "train.test_examples=64", "logger=none", "backend=torch"]


@pytest.fixture(autouse=True)
def _without_kernels():
    """`benchmarks.kernels` checks those."""
    with use_backend("torch"):
        yield


def on_gpu(batch):
    return Batch(*(part.cuda() for part in batch))


@pytest.mark.parametrize("length", [1, 63, 257])
@pytest.mark.parametrize("name", NAMES)
def test_an_op_equals_its_reference(name, length):
    op, arguments = cases(length)[name]
    arguments = [x.cuda() if torch.is_tensor(x) else x for x in arguments]
    assert_equals_reference(op, arguments, torch.float, 2e-3)


@pytest.mark.parametrize(("width", "length"), [(64, 64), (18, 138)])
@pytest.mark.parametrize("name", [name for name in ALL if name != "selective_random"])
def test_a_model_has_the_loss_and_gradients_that_it_has_on_a_cpu(name, width, length):
    model, task = make(name, length, width)
    for weight in model.eval().parameters():
        weight.data += 0.02 * torch.randn_like(weight)
    moved, batch = copy.deepcopy(model).cuda(), pack(task.draw("train", 5))
    loss, gradients = with_gradients(model, partial(batch_loss, model, batch))
    gpu_loss, gpu_gradients = with_gradients(moved, partial(batch_loss, moved, on_gpu(batch)))
    here, there = (torch.cat([g.flatten().cpu() for g in x]) for x in (gradients, gpu_gradients))
    assert gpu_loss.item() == pytest.approx(loss.item(), rel=1e-5)
    assert (here - there).norm() < 1e-4 * here.norm()  # TF32 would be further off


@pytest.mark.parametrize("name", MODELS)
def test_only_the_steps_that_the_docs_name_wait_for_the_device(name):
    model, task = make(name, 70, 32)
    model, batch = model.cuda(), on_gpu(pack(task.draw("train", 5)))
    batch_loss(model, batch).backward()  # the first fills caches
    torch.cuda.set_sync_debug_mode("error")
    try:
        with pytest.raises(RuntimeError, match="synchroniz") if name in WAITING else nullcontext():
            batch_loss(model, batch).backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
@pytest.mark.parametrize("name", MODELS)
def test_a_model_trains(cli, name, precision):
    done = cli("train", *LADDER, f"model={name}", f"trainer.precision={precision}")
    assert done.code == 0, done.err
    (record,) = results()
    assert (record["status"], record["device"]) == ("finished", torch.cuda.get_device_name())


@pytest.mark.parametrize("name", [name for name in TASKS if name not in ("dataset", "text")])
def test_a_task_trains(cli, name):
    done = cli("train", *BRIEF, f"task={name}")
    assert done.code == 0, done.err
    assert results()[0]["status"] == "finished"


@pytest.mark.parametrize("name", MODELS)
def test_a_run_that_is_stopped_ends_exactly_as_one_that_is_not(cli, name):
    command = ["train", *RUN, f"model={name}", "backend=torch", "trainer.deterministic=true"]
    done = cli(*command, "runs_dir=whole")
    assert done.code == 0, done.err
    with stop_after(5):
        assert cli(*command).code == 130
    assert "Resuming" in cli(*command).out and numbers("runs") == numbers("whole")


def test_a_sweep_goes_on_after_a_run_has_broken_cuda(cli, user_mixer):
    """An index out of range fails every later call of that process."""
    in_worker = f"os.getpid() != {os.getpid()}"
    user_mixer(
        "self.w(x)[:, torch.arange(x.shape[1], device=x.device) + self.shift]",
        setup=f"self.shift = 99 * (scale == 2 and {in_worker})",
    )
    words = "--config-dir", ".", "model=mine", "model.mixers.mine.scale=2,1,3"
    cli("train", "-m", *TINY, *words, "hydra.launcher.n_jobs=1")
    assert sorted(record["status"] for record in results()) == ["failed", "finished", "finished"]
