"""Every model's training step at three sizes, worst first.

The floor is the time that the step's matrix products would take at the rate of one large product.
"""

from functools import partial
from unittest.mock import patch

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.step import USUAL, Size, our_step
from benchmarks.timing import milliseconds, with_peak
from zoology_bench.backbone import Backbone
from zoology_bench.config.catalog import Catalog
from zoology_bench.ops import dense
from zoology_bench.tasks import Task
from zoology_bench.terminal import print_table
from zoology_bench.training.batches import pack
from zoology_bench.training.loss import batch_loss
from zoology_bench.training.machine import tune_process

# Each with the steps in a lap. The last has about ten times the activations of the usual one.
SIZES = {Size(61, 22, 3, 18, 31): 5, USUAL: 3, Size(8191, 502, 21, 104, 51): 1}


def flops_per_row(model: Backbone, task: Task) -> int:
    """The counter knows neither oneDNN's product nor the CPU's fused attention."""

    def flops(rows: int) -> int:
        with FlopCounterMode(display=False) as counter:
            batch_loss(model, pack(task.draw("train", rows))).backward()
        return counter.get_total_flops()

    with patch.object(dense, "WIDE_CPU", False), sdpa_kernel(SDPBackend.MATH):
        return flops(2) - flops(1)


def main() -> None:
    tune_process()
    square = torch.randn(2048, 2048)
    per_ms = 2 * 2048**3 / milliseconds(lambda: dense.dense(square, square))
    rows = []
    for name in Catalog().groups["model"]:
        cells, distances = [name], []
        for size, lap in SIZES.items():
            model, task = size.build(name)
            floor = size.batch * flops_per_row(model, task) / per_ms
            ms, peak = with_peak(partial(our_step, model, task, size.batch, lap, laps=3))
            cells += [f"{ms:.1f} ms, {ms / floor:.1f}x, {peak:.0f} MB"]
            distances += [ms / floor]
        rows.append((distances[-1], cells))
    title = f"A step, its multiple of the floor at {per_ms / 1e6:.0f} GFLOP/s, and its peak memory"
    print_table(["model", *map(str, SIZES)], [cells for _, cells in sorted(rows)[::-1]], title)
