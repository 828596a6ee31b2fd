"""Every generator at its defaults, in microseconds a row: python -m benchmarks.tasks"""

import numpy as np

from benchmarks.timing import milliseconds
from zoology_bench import load_task
from zoology_bench.cli.terminal import print_table
from zoology_bench.runs.catalog import Catalog
from zoology_bench.training.machine import tune_process

ROWS = (1_000, 100_000)


def per_row(name: str, rows: int) -> float:
    task, rng = load_task(name), np.random.default_rng(0)
    return 1000 * milliseconds(lambda: task.sample(rows, rng), at_least=0.1) / rows


if __name__ == "__main__":
    tune_process()
    names = [name for name in Catalog().groups["task"] if name not in ("dataset", "text")]
    table = [[name, *(f"{per_row(name, rows):.2f}" for rows in ROWS)] for name in names]
    print_table(["task", *(f"{rows:,} rows" for rows in ROWS)], table)
