"""A whole training step (Lightning, fresh data, optimiser) on the default task.

python -m benchmarks.step                    every model, beside attention
python -m benchmarks.step --plain hyena      also beside a plain loop, head at every position
"""

import argparse
import time

import lightning  # noqa: F401  (before its logs are captured)
import numpy as np
import torch
import torch.nn.functional as F

from benchmarks.timing import milliseconds
from zoology_bench import load_model, load_task
from zoology_bench.backbone import Backbone
from zoology_bench.cli.terminal import print_table
from zoology_bench.runs.catalog import Catalog
from zoology_bench.runs.compose import Composer
from zoology_bench.runs.logs import captured_logs
from zoology_bench.tasks import Task
from zoology_bench.training.batches import draw
from zoology_bench.training.fit import Watch, fit
from zoology_bench.training.machine import accelerator, tune_process
from zoology_bench.training.recipe import Recipe

LAP, LAPS = 6, 5  # steps, each lap ending in the validation of one example


def our_step(model: Backbone, task: Task) -> float:
    short = {"steps": LAP * LAPS, "valid_every": LAP, "valid_examples": 1, "test_examples": 1}
    recipe = Recipe(**Composer(Catalog()).files({})["train"] | short | {"stop_at": None})
    times: list[float] = []
    with captured_logs(None):
        fit(model, task, recipe, 0, {}, Watch(lambda _: times.append(time.perf_counter())))
    return 1000 * float(np.median(np.diff(times))) / LAP


def plain_step(model: Backbone, task: Task) -> float:
    device, batch = accelerator({}), draw(task, "train", 64)
    inputs, targets = (torch.tensor(x, device=device) for x in (batch.inputs, batch.targets))
    optimizer = torch.optim.AdamW(model.to(device).parameters())

    def step() -> None:
        optimizer.zero_grad()
        F.cross_entropy(model(inputs).flatten(0, 1), targets.flatten()).backward()
        optimizer.step()

    return milliseconds(step)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(Catalog().groups["model"]))
    parser.add_argument("--plain", action="store_true")
    args = parser.parse_args()
    tune_process()
    task = load_task("mqar")
    ours = {
        n: our_step(load_model(n, task), task) for n in dict.fromkeys(["attention", *args.models])
    }
    rows = [[name, f"{ms:.1f}", f"{ms / ours['attention']:.1f}"] for name, ms in ours.items()]
    for row in rows if args.plain else []:
        plain = plain_step(load_model(row[0], task), task)
        row += [f"{plain:.0f}", f"{plain / ours[row[0]]:.1f}"]
    print_table(["model", "ms", "x attention", *["plain ms", "speed-up"] * args.plain], rows)


if __name__ == "__main__":
    main()
