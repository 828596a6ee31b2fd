"""A whole training step (Lightning, fresh data, optimiser) at zoology's settings.

It is timed beside a plain loop: the same layers, with the head at every position.
"""

import time
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from benchmarks.timing import milliseconds
from zoology_bench import load_model, load_task
from zoology_bench.backbone import Backbone
from zoology_bench.config.catalog import Catalog
from zoology_bench.config.compose import Composer
from zoology_bench.tasks import Task
from zoology_bench.terminal import print_table
from zoology_bench.training.curriculum import Curriculum
from zoology_bench.training.fit import Control, fit
from zoology_bench.training.logs import captured_logs
from zoology_bench.training.machine import accelerator, tune_process
from zoology_bench.training.recipe import Recipe
from zoology_bench.training.trainer import make_trainer


class Size(NamedTuple):
    vocabulary: int
    length: int
    pairs: int
    width: int
    batch: int

    def build(self, model: str) -> tuple[Backbone, Task]:
        shape = {"vocab_size": self.vocabulary, "seq_len": self.length, "num_pairs": self.pairs}
        task = load_task("mqar", **shape)
        return load_model(model, task, d_model=self.width), task

    def __str__(self) -> str:
        return ", ".join(map(str, self))


USUAL = Size(8192, 64, 4, 64, 64)
ZOOLOGY = [USUAL, Size(8192, 256, 16, 128, 32), Size(256, 64, 4, 64, 64)]


def recipe(**changes: Any) -> Recipe:
    return Recipe(**Composer(Catalog()).files({})["train"] | changes)


def our_step(model: Backbone, task: Task, batch: int = 64, lap: int = 10, laps: int = 6) -> float:
    """The median over laps of `lap` steps, each ending in the validation of one example."""
    held_out = {"valid_every": lap, "valid_examples": 1, "test_examples": 1, "stop_at": None}
    sizes = {"steps": lap * laps, "batch_size": batch, "curriculum": "none"}
    times: list[float] = []
    control = Control(lambda _: times.append(time.perf_counter()))
    plan = recipe(**sizes, **held_out)
    with captured_logs(None):
        fit(model, Curriculum(task, plan, 0), make_trainer({}, plan), control)
    return 1000 * float(np.median(np.diff(times))) / lap


def plain_step(model: Backbone, task: Task, batch: int = 64) -> float:
    device, rows = accelerator({}), task.draw("train", batch)
    optimizer = torch.optim.AdamW(model.to(device).parameters())

    def step() -> float:
        inputs, targets = (torch.tensor(x, device=device) for x in (rows.inputs, rows.targets))
        optimizer.zero_grad()
        loss = F.cross_entropy(model(inputs).flatten(0, 1), targets.flatten())
        loss.backward()
        optimizer.step()
        return loss.item()

    return milliseconds(step)


def main() -> None:
    tune_process()
    rows = []
    for size, name in product(ZOOLOGY, ("attention", "base_conv", "hyena")):
        ours, plain = (step(*size.build(name), size.batch) for step in (our_step, plain_step))
        rows.append([size, name, f"{ours:.1f}", f"{plain:.0f}", f"{plain / ours:.1f}"])
    print_table([", ".join(Size._fields), "model", "ms", "plain ms", "speed-up"], rows, "A step")
