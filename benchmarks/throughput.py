"""`make gpu-check`: finished runs per hour, beside a plain loop that trains one run at a time.

Every run has the same number of steps. Recall shows whether a speed-up has cost anything.
Settings on the command line go to `train`, so that a smaller sweep can be tried.
"""

import sys
from tempfile import TemporaryDirectory

from benchmarks.step import USUAL, plain_step
from benchmarks.timing import PLAIN, command
from zoology_bench import load_results
from zoology_bench.terminal import print_table

SWEEP = "-m", "seed=range(16)", "train.stop_at=null", "logger=none"
WAYS = (
    "hydra.launcher.n_jobs=1",
    "hydra.launcher.n_jobs=1 trainer.precision=bf16-mixed",
    "hydra.launcher.n_jobs=1 backend=compiled",
    "hydra.launcher.n_jobs=4",
    "hydra.launcher.n_jobs=4 backend=compiled",
)


def main(settings: list[str]) -> None:
    plain_seconds, rows = plain_step(*USUAL.build("attention")) / 1000, []
    for way in WAYS:
        with TemporaryDirectory() as scratch:
            seconds, _ = command(
                "train", *SWEEP, *PLAIN, *way.split(), *settings, f"runs_dir={scratch}"
            )
            runs = load_results(scratch)
        speed_up = plain_seconds * runs.steps.sum() / seconds
        recall = f"{runs.test_recall.mean():.4f}"
        rows.append([way, f"{3600 * len(runs) / seconds:.0f}", f"{speed_up:.1f}", recall])
    header = ["train", "runs an hour", "x the plain loop's steps alone", "mean test recall"]
    print_table(header, rows, runs.device[0])


if __name__ == "__main__":
    main(sys.argv[1:])
