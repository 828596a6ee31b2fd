"""Where a run's wrong answers fall, what they are, and whether attention gives them away."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
from scipy import stats
from torch import Tensor

from zoology_bench.config.build import build_task
from zoology_bench.errors import InputError
from zoology_bench.evaluation.trained import Trained, changed_task
from zoology_bench.inspection.findings import Findings, Row
from zoology_bench.inspection.sample import Sample
from zoology_bench.tasks.examples import IGNORE, Examples, Role
from zoology_bench.training.scoring import Slice, score

BINS = 12
FEWEST = 10  # right answers, and wrong ones, for an AUROC
LOADS = (0.25, 0.5, 2, 4)  # times that of training


def describe_mistakes(found: Findings, trained: Trained, sample: Sample, *, whole: bool) -> None:
    """`whole` says that the sample is not just one part of the task."""
    examples = _with_load(sample.examples)
    result = score(trained.model, examples)
    counts, slices = result.counts, result.slices
    found.tables["kinds"] = [
        {"kind": kind.removeprefix("wrong_").replace("_", " "), "answers": n}
        | {"share": n / counts["wrong"]}
        for kind, n in counts.items()
        if kind.startswith("wrong_") and n
    ]
    if not found.tables["kinds"]:
        why = "the task marks no values or lures" if counts["wrong"] else "there is none"
        found.leave_out("Kinds of wrong answer", why)
    found.tables["parts"] = [
        {"part": f"{name}/{value}", "recall": recall, "answers": n}
        for name, columns in slices.items()
        for value, recall, n in zip(columns["value"], columns["recall"], columns["n"], strict=True)
        if isinstance(value, str)
    ]
    for name in ("distance", "load"):
        found.tables[name] = binned(slices[name]) if name in slices else []
    if not found.tables["distance"]:
        found.leave_out("Recall by distance", "the task gives no distance to a key")
    if whole and len(found.tables["load"]) == 1 and (others := [*_other_loads(trained, examples)]):
        found.tables["load"] = sorted(found.tables["load"] + others, key=lambda row: row["from"])
        setting = trained.task.load_setting
        pairs = trained.config["task"][setting]
        found.notes.append(
            f"Training had task.{setting}={pairs}. The other loads are settings that it never saw."
        )
    if len(found.tables["load"]) < 2:
        why = "it is the same for every answer" if "load" in slices else "the task marks no values"
        found.tables["load"] = []
        found.leave_out("Recall by load", why)


def binned(columns: Slice) -> list[Row]:
    """Neighbouring values are merged into at most BINS, of about equally many answers."""
    values, recall, n = (np.array(columns[key]) for key in ("value", "recall", "n"))
    if not len(values) or values.dtype.kind != "i":
        return []
    bins = np.arange(len(n)) if len(n) <= BINS else (n.cumsum() - n) * BINS // n.sum()
    return [
        {
            "from": int(values[inside].min()),
            "to": int(values[inside].max()),
            "recall": float(np.average(recall[inside], weights=n[inside])),
            "answers": int(n[inside].sum()),
        }
        for inside in bins == np.unique(bins)[:, None]
    ]


def auroc(scores: np.ndarray, positive: np.ndarray) -> float:
    """The chance that a positive outscores a negative, with ties halved. NaN scores are skipped."""
    scores, known = scores.round(5), ~np.isnan(scores)  # rounding errors must not break ties
    ones, others = scores[known & positive], scores[known & ~positive]
    if min(len(ones), len(others)) < FEWEST:
        return math.nan
    u = stats.mannwhitneyu(ones, others, method="asymptotic").statistic
    return float(u / (len(ones) * len(others)))


def blending(entropies: Mapping[str, Tensor], wrong: Tensor) -> list[Row]:
    """For each head: how well its attention's entropy tells wrong answers from right ones."""
    rows: list[Row] = [
        {"layer": layer, "head": head + 1, "AUROC": auroc(entropy.numpy(), wrong.numpy())}
        | {"entropy when right": float(entropy[~wrong].nanmean())}
        | {"entropy when wrong": float(entropy[wrong].nanmean())}
        for layer, columns in entropies.items()
        for head, entropy in enumerate(columns.T)
    ]
    return [row for row in rows if not math.isnan(row["AUROC"])]


def _with_load(examples: Examples) -> Examples:
    """The load is the number of value tokens read so far."""
    if examples.roles is None or not (values := examples.roles == Role.VALUE).any():
        return examples
    load = np.where(examples.targets == IGNORE, IGNORE, values.cumsum(1))
    return replace(examples, slices={"load": load} | examples.slices)


def _other_loads(trained: Trained, like: Examples) -> Iterator[Row]:
    setting = trained.task.load_setting
    pairs = trained.config["task"].get(setting) or 0
    for other in sorted({int(pairs * factor) for factor in LOADS} - {0}):
        try:
            task = build_task(changed_task(trained, {f"task.{setting}": other}))
        except InputError:  # too many for the row or the vocabulary
            continue
        if task.seq_len == trained.task.seq_len:
            examples = _with_load(task.draw("valid", math.ceil(len(like.inputs) / 4)))
            yield from binned(score(trained.model, examples).slices["load"])
