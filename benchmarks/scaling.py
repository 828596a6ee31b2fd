"""How cost grows: with a memory layer's slots, the head's rows, a corpus, and the length."""

from functools import partial

import numpy as np
import torch

from benchmarks.step import our_step
from benchmarks.timing import milliseconds, with_peak
from zoology_bench import load_model, load_task
from zoology_bench.checks.memory import saved_bytes
from zoology_bench.config.catalog import Catalog
from zoology_bench.ops.head import head_loss
from zoology_bench.tasks import Examples
from zoology_bench.tasks.bigrams import marked
from zoology_bench.terminal import print_table
from zoology_bench.training.machine import tune_process


def main() -> None:
    tune_process()
    task, steps = load_task("mqar"), {}
    for slots in (2**12, 2**14, 2**16, 2**18, 2**20):
        model = load_model("memory_plus", task, mixers={"memory_plus": {"slots": slots}})
        steps[slots] = our_step(model, task, lap=4)
    rows = [[f"{n:,}", f"{ms:.1f}", f"{ms / steps[2**12]:.1f}"] for n, ms in steps.items()]
    print_table(["slots", "ms", "x the first"], rows, "A training step of memory_plus")

    weight, rows = torch.randn(50_257, 64, requires_grad=True), []
    for scored in (1024, 4096, 16_384):
        hidden, targets = torch.randn(scored, 64), torch.randint(len(weight), (scored,))
        _, peak = with_peak(partial(head_loss, hidden, weight, targets))
        rows.append([f"{scored:,}", f"{peak:.0f}", f"{4 * scored * len(weight) / 1e6:.0f}"])
    print_table(["scored positions", "MB", "MB of whole logits"], rows, "The head, 50,257 tokens")

    zipf, rows = np.random.default_rng(0).zipf(1.2, 10**6).clip(max=50_000).astype(np.uint16), []
    windows = np.resize(zipf[::-1], (3000, 257))
    for tokens in (10**7, 10**8):
        training, test = np.resize(zipf, tokens), Examples(windows[:, :-1], windows[:, 1:])
        ms, peak = with_peak(partial(milliseconds, partial(marked, test, training, 1), 0))
        rows.append([f"{tokens:,}", f"{ms / 1000:.2f}", f"{peak:.0f}"])
    print_table(["training tokens", "seconds", "MB"], rows, "Marking the hits of 3,000 rows")

    task, rows = load_task("mqar", seq_len=4096), []
    for name in Catalog().groups["model"]:
        model = load_model(name, task)
        short, long = (saved_bytes(model, 1, length) / 1e6 for length in (1024, 4096))
        rows.append([name, f"{short:.1f}", f"{long:.1f}", f"{long / short:.1f}"])
    print_table(["model", "1,024", "4,096", "ratio"], rows, "MB kept for the backward pass")
