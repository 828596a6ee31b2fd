"""Every command from start to exit, and every function of the Python API, at three sizes."""

import json
import shutil
from collections.abc import Callable
from functools import partial
from itertools import islice, product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from benchmarks.timing import PLAIN, command, milliseconds, with_peak
from zoology_bench import load_model, load_results, load_task, retrieve
from zoology_bench.terminal import print_table

Cost = tuple[float, float]  # seconds and MB
LENGTHS, RUNS = (18, 64, 642), (9, 1000, 10_000)


def copies(original: Path, count: int, sweep: Path) -> Path:
    """One real run, copied over a grid."""
    record, rng = json.loads((original / "result.json").read_text()), np.random.default_rng(0)
    widths = 16, 32, 64, 128, 256
    grid = product((64, 128, 256, 512), "abcdefghij", widths, range(1, 6), range(10))
    for index, (length, model, width, lr, seed) in enumerate(islice(grid, count)):
        folder = sweep / f"{model}-mqar-{index}"
        folder.mkdir(parents=True)
        for name in ("metrics.csv", "config.yaml"):
            shutil.copy(original / name, folder)
        settings = {"model": model, "task.seq_len": length, "d_model": width, "seed": seed}
        scores = {"valid_recall": rng.random(), "test_recall": rng.random(), "lr": 10.0**-lr}
        copy = record | settings | scores | {"params_total": width**2}
        (folder / "result.json").write_text(json.dumps(copy))
    return sweep


def call(function: Callable[..., object], *args: object, **kwargs: object) -> Cost:
    ms, peak = with_peak(partial(milliseconds, partial(function, *args, **kwargs), 0))
    return ms / 1000, peak


def costs(scratch: Path) -> dict[str, list[Cost]]:
    def train(length: int) -> Cost:
        words = f"task.seq_len={length}", "train.steps=20", f"runs_dir={scratch / str(length)}"
        return command("train", *PLAIN, *words)

    def capacity(count: int) -> Cost:
        words = "memory=modern", f"count={count}", f"queries={count // 10}", "trials=1", "steps=1"
        return command("capacity", *words, f"out={scratch / f'capacity{count}'}")

    def look_up(count: int) -> Cost:
        return call(retrieve, torch.randn(count, 100), torch.randn(count // 10, 100))

    trained = [train(length) for length in LENGTHS]
    runs = [next(scratch.glob(f"{length}/*/*")) for length in LENGTHS]
    sweeps = [copies(runs[1], count, scratch / f"sweep{count}") for count in RUNS]
    patterns, lengths = (101, 10_000, 100_000), [f"task.seq_len={n}" for n in LENGTHS]
    return {
        f"train, 20 steps at length {LENGTHS}": trained,
        "evaluate, on those runs": [command("evaluate", run) for run in runs],
        "inspect, on those runs": [command("inspect", run) for run in runs],
        "check, at those lengths": [command("check", length) for length in lengths],
        "show, at those lengths": [command("show", length) for length in lengths],
        "train -m --dry-run, (3, 100, 1000) runs": [
            command("train", "-m", "-n", f"seed=range({n})") for n in (3, 100, 1000)
        ],
        f"report, {RUNS} runs": [command("report", sweep) for sweep in sweeps],
        "status, of those": [command("status", sweep) for sweep in sweeps],
        "load_results(), of those": [call(load_results, sweep) for sweep in sweeps],
        "export, (999, 100000, 1000000) rows": [
            command("export", f"train.examples={n}", f"out={scratch / f'export{n}'}")
            for n in (999, 100_000, 1_000_000)
        ],
        f"capacity, {patterns} patterns": [capacity(count) for count in patterns],
        "retrieve(), from those": [look_up(count) for count in patterns],
        "load_model(), at width (7, 64, 640)": [
            call(load_model, "hyena", load_task("mqar"), d_model=d) for d in (7, 64, 640)
        ],
        "load_task()": [call(load_task, "mqar")],
        "list": [command("list")],
        "train --help": [command("train", "--help")],
    }


def main() -> None:
    with TemporaryDirectory() as scratch:
        found = sorted(costs(Path(scratch)).items(), key=lambda item: -item[1][-1][0])
    rows = [[name, *(f"{s:.2f} s, {mb:.0f} MB" for s, mb in sizes)] for name, sizes in found]
    print_table(["what", "small", "usual", "ten times"], rows, "Commands and functions")
