"""Whole commands from start to exit, with peak memory.

python -m benchmarks.commands quick      --help, check, sampling, export, capacity, a large report
python -m benchmarks.commands train      the default run of six models, attention on five seeds
"""

import json
import os
import shutil
import subprocess
import sys
import time
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.timing import milliseconds
from zoology_bench import load_results, load_task
from zoology_bench.cli.terminal import print_table
from zoology_bench.runs.catalog import Catalog
from zoology_bench.runs.compose import Composer
from zoology_bench.runs.schema import canonical
from zoology_bench.runs.vet import vet

SIX = ("attention", "base_conv", "hyena", "mamba2", "hybrid", "memory")


def command(*words: str) -> list[str]:
    """Seconds, and peak memory in GB."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "zoology_bench", *words], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(words)} failed")
    return [f"{time.perf_counter() - start:.2f}", f"{usage.ru_maxrss / 1e6:.2f}"]


def train(scratch: Path) -> None:
    rows = []
    for model, seed in [*product(SIX[:1], range(5)), *product(SIX[1:], [0])]:
        folder = scratch / f"{model}{seed}"
        cost = command("train", f"model={model}", f"seed={seed}", f"runs_dir={folder}")
        run = load_results(folder).iloc[0]
        rows.append([model, seed, f"{run.test_recall:.4f}", run.outcome, run.steps, *cost])
    print_table(["model", "seed", "test recall", "outcome", "steps", "seconds", "peak GB"], rows)


def quick(scratch: Path) -> None:
    task, composer = load_task("mqar"), Composer(Catalog())
    sampling = milliseconds(lambda: task.sample(100_000, np.random.default_rng(0)))
    rows = [["100,000 examples", f"{sampling / 1000:.3f}", ""]]
    for model in SIX:
        config = canonical(composer.config({"model": model}))
        rows.append(
            [f"checking {model}", f"{milliseconds(lambda c=config: vet(c)) / 1000:.2f}", ""]
        )
    rows.append(["train --help", command("train", "--help")[0], ""])

    for count in (250_000, 1_000_000):
        words = f"train.examples={count}", f"out={scratch / str(count)}"
        rows.append([f"export of {count:,} rows", *command("export", *words)])

    rows.append(["capacity", *command("capacity", f"out={scratch / 'capacity'}")])
    large = "memory=modern", "count=100000", "queries=10000", "trials=1", "steps=1"
    rows.append(
        [
            "100,000 patterns by 10,000 queries",
            *command("capacity", *large, f"out={scratch / 'large'}"),
        ]
    )

    # One real run, copied over a grid of 10,000.
    command("train", "train.steps=20", "logger=none", f"runs_dir={scratch / 'one'}")
    (original,) = scratch.glob("one/*/*")
    record, rng = json.loads((original / "result.json").read_text()), np.random.default_rng(0)
    grid = product(
        "abcdefghij", (64, 128, 256, 512), (16, 32, 64, 128, 256), range(1, 6), range(10)
    )
    for index, (model, length, width, lr, seed) in enumerate(grid):
        folder = scratch / f"many/{model}-mqar-{index}"
        folder.mkdir(parents=True)
        shutil.copy(original / "metrics.csv", folder)
        settings = {"model": model, "task.seq_len": length, "d_model": width, "seed": seed}
        scores = {"valid_recall": rng.random(), "test_recall": rng.random(), "lr": 10.0**-lr}
        copy = record | settings | scores | {"params_total": width**2}
        (folder / "result.json").write_text(json.dumps(copy))
    rows.append(["report of 10,000 runs", *command("report", str(scratch / "many"))])
    print_table(["what", "seconds", "peak GB"], rows)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        {"quick": quick, "train": train}[sys.argv[1]](Path(scratch))
