"""Default runs from start to exit: six models, and attention on the largest MQAR of the paper."""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import command
from zoology_bench import load_results
from zoology_bench.terminal import print_table

SIX = ("attention", "base_conv", "hyena", "mamba2", "hybrid", "memory")
LARGEST = "task.seq_len=512 task.num_pairs=64"
RUNS = [f"model={name}" for name in SIX] + [f"{LARGEST} seed={n}" for n in range(5)]


def main() -> None:
    rows = []
    for words in RUNS:
        with TemporaryDirectory() as scratch:
            seconds, peak = command("train", *words.split(), f"runs_dir={scratch}")
            run = load_results(Path(scratch)).iloc[0]
        rows.append([words, f"{run.test_recall:.4f}", run.outcome, run.steps])
        rows[-1] += [f"{seconds:.1f}", f"{peak:.0f}"]
    print_table(["train", "test recall", "outcome", "steps", "seconds", "MB"], rows, "Default runs")
