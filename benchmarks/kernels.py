"""`make gpu-check`: each GPU kernel against the token-by-token reference, and against our time."""

import sys
from typing import Any

import torch

from benchmarks.timing import milliseconds
from tests.op_cases import KERNEL_CASES, cases, outputs_and_gradients
from zoology_bench.errors import one_line
from zoology_bench.ops import reference
from zoology_bench.ops.backend import use_backend
from zoology_bench.terminal import print_table

TOLERANCE = {torch.float32: 5e-3, torch.bfloat16: 5e-2}  # some kernels use TF32 regardless


def compare(name: str, dtype: torch.dtype, device: str, length: int = 257) -> list[Any]:
    op, arguments = cases(length, dims=(32, 64))[name]
    arguments = [x.to(device, dtype) for x in arguments]
    exact = outputs_and_gradients(getattr(reference, op.__name__), arguments, torch.double)
    with use_backend("kernels") as choice:
        found = outputs_and_gradients(op, arguments, dtype)
        kernel = milliseconds(lambda: outputs_and_gradients(op, arguments, dtype))
    with use_backend("torch"):
        ours = milliseconds(lambda: outputs_and_gradients(op, arguments, dtype))
    errors = [(a - b).norm() / b.norm() for a, b in zip(found, exact, strict=True)]
    error = torch.stack(errors).max().item()
    verdict = "ok" if error < TOLERANCE[dtype] else "WRONG"
    return [choice.describe(), f"{error:.1e}", f"{kernel:.2f}", f"{ours:.2f}", verdict]


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("gpu-check needs a CUDA device. `make test-kernels` checks what a CPU can.")
    rows = []
    for name in KERNEL_CASES:
        for dtype in TOLERANCE:
            try:
                rows.append([name, dtype, *compare(name, dtype, "cuda")])
            except Exception as error:  # one broken kernel must not hide the others
                rows.append([name, dtype, "", "", "", "", one_line(error)])
    header = ["op", "type", "backend", "error", "ms", "PyTorch ms", "verdict"]
    print_table(header, rows, torch.cuda.get_device_name())
    sys.exit(any(row[-1] != "ok" for row in rows))


if __name__ == "__main__":
    main()
