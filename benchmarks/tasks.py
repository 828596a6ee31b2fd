"""Every generator at its defaults, slowest first."""

from functools import partial

import numpy as np

from benchmarks.timing import milliseconds, with_peak
from zoology_bench import load_task
from zoology_bench.config.catalog import Catalog
from zoology_bench.terminal import print_table
from zoology_bench.training.machine import tune_process

ROWS = (63, 2048, 20_001)
STORED = ("dataset", "text")


def main() -> None:
    tune_process()
    rows = []
    for name in Catalog().groups["task"].keys() - STORED:
        task, rng, cells = load_task(name), np.random.default_rng(0), [name]
        for n in ROWS:
            ms, peak = with_peak(partial(milliseconds, partial(task.sample, n, rng), 0.05))
            per_token = 1e6 * ms / task.sample(n, rng).inputs.size
            cells.append(f"{per_token:.1f} ns, {peak:.0f} MB")
        rows.append((per_token, cells))
    header = ["task", *(f"{n:,} rows" for n in ROWS)]
    print_table(header, [cells for _, cells in sorted(rows)[::-1]], "Sampling, per token")
