"""`make gpu-check`: finished runs per hour, beside a plain loop that trains one run at a time.

Our time is the whole command's, and the plain loop's is that of its steps alone. Every run has
the same number of steps, and recall shows whether a speed-up has cost anything.
Ways on the command line replace the usual ones, as in "4 backend=compiled" for four workers.
"""

import sys
from collections.abc import Sequence
from tempfile import TemporaryDirectory

from benchmarks.step import USUAL, plain_step
from benchmarks.timing import PLAIN, command
from zoology_bench import load_results
from zoology_bench.terminal import print_table

SWEEP = "-m", "train.stop_at=null", "logger=none", *PLAIN
WAYS = "1", "4", "8", "8 trainer.precision=bf16-mixed", "8 backend=compiled"
RUNS_A_WORKER = 3


def measure(way: str, plain_seconds: float) -> list[object]:
    workers, *settings = way.split()
    grid = f"seed=range({RUNS_A_WORKER * int(workers)})", f"hydra.launcher.n_jobs={workers}"
    with TemporaryDirectory() as scratch:
        seconds, _ = command("train", *SWEEP, *grid, *settings, f"runs_dir={scratch}")
        runs = load_results(scratch)
    return [
        workers,
        " ".join(settings),
        f"{runs.wall_seconds.median():.1f}",
        f"{3600 * len(runs) / seconds:.0f}",
        f"{plain_seconds * runs.steps.sum() / seconds:.1f}",
        f"{runs.test_recall.mean():.4f}",
    ]


def main(ways: Sequence[str]) -> None:
    plain = plain_step(*USUAL.build("attention"))
    rows = [measure(way, plain / 1000) for way in ways]
    header = ["workers", "settings", "seconds a run", "runs an hour", "x plain", "test recall"]
    print_table(header, rows, f"Sweeps, beside a plain loop whose step takes {plain:.2f} ms")


if __name__ == "__main__":
    main(sys.argv[1:] or WAYS)
