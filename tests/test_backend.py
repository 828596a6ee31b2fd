from pathlib import Path

import pytest
import torch
from conftest import TINY, results
from op_cases import cases

from zoology_bench.errors import InputError
from zoology_bench.ops import backend, kernels
from zoology_bench.ops.backend import Kernel, accelerated, use_backend


@accelerated(Kernel("fla", call=lambda x: "kernel", takes=lambda x: len(x) > 1))
def op(x):
    return "torch"


@pytest.mark.parametrize(
    ("asked", "gpu", "installed", "size", "used"),
    [
        ("auto", True, True, 2, "fla-core"),
        ("kernels", True, True, 2, "fla-core"),
        ("torch", True, True, 2, "torch"),
        ("auto", False, True, 2, "torch"),
        ("auto", True, False, 2, "torch"),
        ("kernels", True, True, 1, "torch"),
    ],
)
def test_the_choice_and_its_record(monkeypatch, asked, gpu, installed, size, used):
    monkeypatch.setattr(backend, "on_gpu", lambda _: gpu)
    monkeypatch.setattr(backend, "installed", lambda _: installed)
    with use_backend(asked) as choice:
        assert op(torch.zeros(size)) == ("torch" if used == "torch" else "kernel")
    assert choice.describe() == used


def test_insisting_on_a_missing_package_is_an_error(monkeypatch):
    monkeypatch.setattr(backend, "installed", lambda _: False)
    with use_backend("kernels"), pytest.raises(InputError, match="needs fla-core"):
        op(torch.zeros(2))


def test_the_backend_is_printed_and_recorded_and_kernels_need_a_gpu(cli):
    on_cpu = [*TINY, "model=gla", "trainer.accelerator=cpu"]
    assert "needs a CUDA device" in cli("train", *on_cpu, "backend=kernels").err
    assert not Path("runs").exists()
    assert "backend torch" in cli("train", *on_cpu).out and results()[0]["backend"] == "torch"


def test_the_rules_for_shapes_and_types():
    def takes(kernel, name, dims, dtype):
        return kernel.takes(*(x.to(dtype) for x in cases(3, dims=dims)[name][1]))

    assert takes(kernels.DELTA_RULE, "delta", (16, 64), torch.float)
    assert not takes(kernels.DELTA_RULE, "delta", (16, 65), torch.float)
    assert not takes(kernels.SSD, "ssd", (8, 64), torch.float)
    for kernel, name in (kernels.RWKV7, "rwkv7"), (kernels.TRAPEZOID_SSD, "trapezoid_ssd"):
        assert takes(kernel, name, (16, 16), torch.bfloat16)
        assert not takes(kernel, name, (16, 16), torch.float)
