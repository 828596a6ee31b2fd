"""Our calls to the authors' kernels, as far as a CPU can run them: see docs/gpu.md."""

import inspect
import sys
import types
from contextlib import nullcontext
from importlib.util import find_spec, module_from_spec

import pytest
import torch
from op_cases import KERNEL_CASES, cases

from zoology_bench.ops import kernels, reference

pytestmark = pytest.mark.kernels

KERNELS = {
    "linear": kernels.LINEAR_ATTENTION,
    "delta": kernels.DELTA_RULE,
    "rwkv7": kernels.RWKV7,
    "selective": kernels.SELECTIVE_SCAN,
    "ssd": kernels.SSD,
    "trapezoid": kernels.TRAPEZOID_SSD,
}


class Counter(int):
    """Compiled, a loop's counter is a Triton value; interpreted, it is a plain int."""

    def to(self, _):
        return self


@pytest.fixture(autouse=True)
def _interpreted(monkeypatch):
    """Stands in for the device, the autotuner, inline assembly and the compiled extension."""
    from triton.runtime.autotuner import Autotuner
    from triton.runtime.interpreter import InterpreterBuilder

    load = InterpreterBuilder.create_masked_load

    def first_config(self, *args, **kwargs):
        return self.fn.run(*args, **kwargs, **self.configs[0].all_kwargs())

    def masked_load(self, pointers, mask, *rest, **named):
        mask.data = mask.data.astype(bool)  # it makes integers of a comparison that is broadcast
        return load(self, pointers, mask, *rest, **named)

    monkeypatch.setattr(Autotuner, "run", first_config)
    monkeypatch.setattr(InterpreterBuilder, "create_masked_load", masked_load)
    monkeypatch.setattr(torch.cuda, "device", lambda _: nullcontext())
    sys.modules.setdefault("selective_scan_cuda", types.ModuleType("selective_scan_cuda"))
    # Its __init__ imports every module, and with them more GPU packages.
    sys.modules.setdefault("mamba_ssm", module_from_spec(find_spec("mamba_ssm")))

    import fla.ops  # noqa: F401
    import triton.language as tl
    from mamba_ssm.ops.triton.mamba3 import mamba3_siso_combined  # noqa: F401

    exact = {
        "range": lambda *limits: map(Counter, range(*limits)),
        "gather": lambda *args, **kwargs: tl.gather(*args, **kwargs),
        "cos_approx": lambda x: tl.cos(x),
        "sin_approx": lambda x: tl.sin(x),
        "sigmoid_approx": lambda x: 1 / (1 + tl.exp(-x)),
        "tanh_approx": lambda x: 2 / (1 + tl.exp(-2 * x)) - 1,
    }
    for path, module in list(sys.modules.items()):
        if path.startswith(("fla.ops.", "mamba_ssm.ops.")):
            vars(module).update(exact)

    from mamba_ssm.ops import selective_scan_interface as scan

    real = inspect.signature(scan.selective_scan_fn)
    monkeypatch.setattr(
        scan,
        "selective_scan_fn",
        lambda **named: scan.selective_scan_ref(*real.bind(**named).args),
    )


@pytest.mark.parametrize("name", KERNEL_CASES)
def test_the_kernel_as_we_call_it_equals_the_reference(name, monkeypatch):
    if name == "trapezoid_ssd":  # it casts to bfloat16, which the interpreter cannot multiply
        monkeypatch.setattr(torch, "bfloat16", torch.float32)
    op, arguments = cases(66, dims=(16, 16), batch=1)[name]
    found = KERNELS[name.split("_")[0]].call(*arguments)
    expected = getattr(reference, op.__name__)(*arguments)
    assert (found - expected).norm() < 1e-3 * expected.norm()
