"""The MAD score (arXiv 2403.17844), for runs on the settings of `experiment=mad`."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from statistics import fmean
from typing import Any

import pandas as pd

from zoology_bench.records.aggregate import Cell, describe, group, varying
from zoology_bench.records.record import flat_settings
from zoology_bench.report.tables import Row, Table

TASKS = ("compression", "mad_fuzzy", "mad_recall", "memorization", "mad_noisy", "selective_copy")
# In percent, as tabled in arXiv 2406.06484. The last figure is the mean.
PUBLISHED = {
    "Transformer": (51.6, 29.8, 94.1, 85.2, 86.8, 99.6, 74.5),
    "Hyena": (45.2, 7.9, 81.7, 89.5, 78.8, 93.1, 66.0),
    "Mamba": (52.7, 6.7, 90.4, 89.5, 90.1, 86.3, 69.3),
    "GLA": (38.8, 6.9, 80.8, 63.3, 81.6, 88.6, 60.0),
    "DeltaNet": (42.2, 35.7, 100, 52.8, 100, 100, 71.8),
}
TUNED = "train.weight_decay"  # beside the learning rate, which a cell has chosen already
COUNTED = {"by answer": "test_recall", "by class": "test_class_recall"}
CAPTION = (
    "In percent. A task's score is the mean over its settings; the MAD score is the mean over the "
    "tasks. With settings missing, their count is in brackets, there is no MAD score, and the "
    "figure cannot be compared with a published one. Published rows are from arXiv 2406.06484. "
    "mad-lab counts by class and takes the best run on test data. Our rows choose learning rate "
    "and weight decay on validation data, stop once it is solved, and use this project's layers."
)
Setting = tuple[tuple[str, Any], ...]


def mad(cells: Sequence[Cell]) -> Table:
    """The table of scores, ours above the published ones."""
    ours = [c for c in cells if c["task"] in TASKS and _setting(c.runs[0]) in _protocol()]
    numbers, words = [], []
    for label, line in _lines(ours).items():
        choices = group(line, lambda cell: _setting(cell.runs[0])).values()
        best = group(
            (max(same, key=lambda cell: cell.valid) for same in choices), lambda c: c["task"]
        )
        for counted, column in COUNTED.items():
            row: Row = {"task": "MAD", "model": label, "counted": counted}
            scores = {task: 100 * fmean(c.mean(column) for c in best[task]) for task in best}
            short = {task: _coverage(task, len(best.get(task, []))) for task in TASKS}
            scores |= {} if any(short.values()) else {"mad": fmean(scores.values())}
            counts = {f"{task}_settings": len(best.get(task, [])) for task in TASKS}
            numbers.append(row | {key: scores.get(key) for key in [*TASKS, "mad"]} | counts)
            words.append(row | _words(scores, short))
    for name, figures in PUBLISHED.items() if numbers else []:
        row = {"task": "MAD", "model": f"{name} (published)", "counted": "by class"}
        scores = dict(zip([*TASKS, "mad"], figures, strict=True))
        numbers.append(row | scores)
        words.append(row | _words(scores, {}))
    return Table("mad", "Score", CAPTION, pd.DataFrame(numbers), pd.DataFrame(words))


@cache
def _protocol() -> dict[Setting, Row]:
    """Each setting, and how it is to be trained."""
    # These bring torch, which other reports do without.
    from zoology_bench.config.request import Request
    from zoology_bench.config.schema import canonical

    request = Request(["experiment=mad", "model=attention", "train.lr=1.0", f"{TUNED}=0.0"])
    runs = (flat_settings(canonical(request.composer.config(p))) for p in request.points())
    return {_setting(run): run for run in runs}


def _setting(run: Mapping[str, Any]) -> Setting:
    keys = sorted(
        key for key in run if key.startswith("task.") or key in ("task", "train.examples")
    )
    return tuple((key, run[key]) for key in keys)


def _lines(cells: Sequence[Cell]) -> dict[str, list[Cell]]:
    """One row per architecture. Its label names each way in which it left the protocol."""
    lines: dict[str, list[Cell]] = {}
    for model, same in group(cells, lambda cell: cell["model"]).items():
        rows = [
            {k: v for k, v in cell.runs[0].items() if k.startswith(("model.", "model_code"))}
            for cell in same
        ]
        for cell, row in zip(same, rows, strict=True):
            changes = {key: row[key] for key in varying(rows) if key in row} | _departures(cell)
            label = describe(model, changes, changes) + ("" if cell["causal"] else " [non-causal]")
            lines.setdefault(label, []).append(cell)
    for label, line in list(lines.items()):
        repeats = len({(_setting(cell.runs[0]), cell[TUNED]) for cell in line}) < len(line)
        if repeats or len({(c["task"], c["code"]) for c in line}) > len({c["task"] for c in line}):
            del lines[label]  # two versions of a task or a backend are not pooled either
            versions = group(line, lambda cell: f"[{cell['code']}, {cell['backend']}]")
            lines |= {f"{label} {version}": same for version, same in versions.items()}
    return lines


def _departures(cell: Cell) -> Row:
    run, due = cell.runs[0], _protocol()[_setting(cell.runs[0])]
    keys = [
        key for key in due | dict(run) if key.startswith(("train.", "trainer.")) and key != TUNED
    ]
    keys += ["d_model", "model.n_layers", "model.channel", "model.tie_head"]
    changes = {key: run.get(key) for key in keys if run.get(key) != due.get(key)}
    if run["train.examples"] and run["train.batch_size"] and changes.pop("train.steps", None):
        epoch = math.ceil(run["train.examples"] / run["train.batch_size"])
        changes["epochs"] = f"{run['train.steps'] / epoch:g}"
    return changes


def _coverage(task: str, done: int) -> str:
    due = sum(run["task"] == task for run in _protocol().values())
    return f" ({done} of {due})" if done < due else ""


def _words(scores: dict[str, float], notes: dict[str, str]) -> dict[str, str]:
    return {
        key.removeprefix("mad_"): f"{scores[key]:.1f}{notes.get(key, '')}" if key in scores else ""
        for key in [*TASKS, "mad"]
    }
