"""What a run spends around its steps, and how busy a sweep keeps the cores."""

import io
import threading
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import wraps
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import psutil
import torch

import zoology_bench.runs.execute  # noqa: F401  (imports are timed in `commands`)
from benchmarks.timing import PLAIN, command
from zoology_bench import load_results
from zoology_bench.cli.main import run
from zoology_bench.runs.wandb import import_wandb
from zoology_bench.terminal import print_table
from zoology_bench.training.module import RecallModule

SHORT_RUNS = "task.vocab_size=32 task.seq_len=16 model.d_model=16 train.steps=200 seed=range(80)"


def around_the_steps(scratch: Path) -> float:
    """The share of the run that is not in the forward pass, the backward pass or the optimiser."""
    inside = 0.0

    def timed(owner: type, name: str) -> Any:
        function: Callable[..., Any] = getattr(owner, name)

        @wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            nonlocal inside
            start, result = time.perf_counter(), function(*args, **kwargs)
            inside += time.perf_counter() - start
            return result

        return patch.object(owner, name, wrapper)

    def closure_first() -> Any:
        """Lightning runs both passes within `step`, where they would be counted again."""
        update = torch.optim.AdamW.step

        def step(optimizer: torch.optim.AdamW, closure: Callable[[], Any]) -> Any:
            loss = closure()
            update(optimizer)
            return loss

        return patch.object(torch.optim.AdamW, "step", step)

    import_wandb()
    with (
        timed(RecallModule, "training_step"),
        timed(torch.Tensor, "backward"),
        timed(torch.optim.AdamW, "step"),
        closure_first(),
        timed(torch.optim.AdamW, "zero_grad"),
        redirect_stdout(io.StringIO()),
    ):
        run(["train", *PLAIN, f"runs_dir={scratch}"])
    return 1 - inside / load_results(scratch).wall_seconds.item()


def busy_cores(scratch: Path) -> tuple[float, float]:
    """The share of all cores' time: from start to exit, and from the first result to the last."""
    words = "train", "-m", *PLAIN, *SHORT_RUNS.split(), f"runs_dir={scratch}"
    sweep = threading.Thread(target=command, args=words)
    sweep.start()
    loads = {}
    while sweep.is_alive():
        loads[time.time()] = psutil.cpu_percent(0.25) / 100
    ends = [path.stat().st_mtime for path in scratch.rglob("result.json")]
    between = [load for moment, load in loads.items() if min(ends) <= moment <= max(ends)]
    return sum(loads.values()) / len(loads), sum(between) / len(between)


def main() -> None:
    with TemporaryDirectory() as one, TemporaryDirectory() as many:
        shares = around_the_steps(Path(one)), *busy_cores(Path(many))
    names = "a run, around its steps", "cores busy in a sweep", "from its first result on"
    rows = [[name, f"{share:.1%}"] for name, share in zip(names, shares, strict=True)]
    print_table(["what", "share"], rows, "Overhead")
