"""A user's runs among the shipped results, if they followed the same protocol."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from statistics import fmean

import pandas as pd

from zoology_bench.config.catalog import HOME, Catalog
from zoology_bench.records.aggregate import Cell, group, loss, make_cells, recall
from zoology_bench.records.results import read_results
from zoology_bench.report.charts import Chart, Line, Panel
from zoology_bench.report.palette import YOURS
from zoology_bench.report.tables import Table, interval_numbers, interval_words
from zoology_bench.training.outcome import SOLVED

PROTOCOL = "leaderboard_v1"  # the name of the experiment, of its task, and of its results
SHIPPED = HOME / "results" / PROTOCOL
HARDEST = "setting/seq_len=64 num_pairs=16"
FIXED = ("task", "train.", "trainer.", "model.canon_taps", "causal")
REFUSED = f"Not compared with {PROTOCOL}: the protocol differs"
CAPTION = (
    "Test recall is the mean over three seeds with the lowest and highest, at the learning rate "
    "that validation data chose on the first seed. The place goes by the mean over both widths, "
    f"with any recall above {SOLVED} counted as that, since runs stop there. Sizes include the "
    "short convolution that the protocol puts before every sequence mixer."
)


@dataclass(frozen=True)
class Board:
    """Empty unless some run followed the protocol."""

    lines: dict[str, list[Cell]]  # best first
    refused: list[str]


def board(cells: Sequence[Cell]) -> Board:
    """Ranks the runs that followed the protocol among the shipped ones."""
    entries = [_tuned(cell) for cell in cells if PROTOCOL in (cell["task"], cell["sweep"])]
    if not entries:
        return Board({}, [])
    shipped = make_cells(read_results(SHIPPED).records)
    ours = {cell["fingerprint"] for cell in shipped}
    reasons = [(cell, _departures(cell, shipped[0])) for cell in entries]
    refused = [f"{c.label} at width {c['d_model']}: {why}" for c, why in reasons if why]
    # Labelled anew, as what set them apart from the refused ones no longer does.
    accepted = [r for c, why in reasons if not why for runs in c.by_lr.values() for r in runs]
    yours = [c for c in make_cells(accepted) if c["fingerprint"] not in ours]
    drawn = [*shipped, *(replace(c, label=c.label + YOURS) for c in yours)] if accepted else []
    lines = group(drawn, lambda cell: cell.label)
    return Board(dict(sorted(lines.items(), key=lambda line: -_merit(line[1]))), refused)


@cache
def _widths() -> list[int]:
    return list(Catalog().entry("experiment", PROTOCOL).node["grid"]["model.d_model"])


def _tuned(cell: Cell) -> Cell:
    """Seed 0 alone chooses the rate, by recall and then loss. Other rates' further seeds go."""
    firsts = {lr: run for lr, runs in cell.by_lr.items() for run in runs if run.seed == 0}
    if len(firsts) < len(cell.by_lr):
        return cell
    best = max(firsts, key=lambda lr: (recall(firsts[lr], "valid"), -loss(firsts[lr], "valid")))
    return replace(cell, by_lr={lr: [run] for lr, run in firsts.items()} | {best: cell.by_lr[best]})


def _merit(line: Sequence[Cell]) -> float:
    """All solved sizes count alike. Without every width, a model is below all and has no place."""
    return fmean(min(c.test.mean, SOLVED) for c in line) if len(line) == len(_widths()) else -1


def _departures(cell: Cell, due: Cell) -> str:
    run = cell.runs[0]
    keys = [k for k in dict(run) | dict(due.runs[0]) if k.startswith(FIXED) and cell[k] != due[k]]
    bare = set(run["model.sequence"].split(",")) - {"none", *run["model.canon"].split(",")}
    if keys or bare:
        return ", ".join(f"{key}={cell[key]}" for key in keys or ["model.canon"])
    if cell["d_model"] not in _widths():
        return f"the widths are {_widths()}"
    if _budget(cell) != _budget(due):
        rates, seeds, _ = _budget(due)
        return f"it needs rates {rates} on seed 0, then seeds {seeds[1:]} at the best, and no more"
    return ""


def _budget(cell: Cell) -> tuple[list[float], list[int], set[int]]:
    """The rates tried, the seeds at the best one, and the seeds at the others."""
    others = {run.seed for lr, runs in cell.by_lr.items() if lr != cell.lr for run in runs}
    return sorted(cell.by_lr), [run.seed for run in cell.runs], others


def board_table(board: Board) -> Table:
    """A row for each architecture, best first."""
    numbers, words = [], []
    for label, line in board.lines.items():
        ahead = sum(_merit(other) > _merit(line) for other in board.lines.values())
        place = ahead + 1 if _merit(line) >= 0 else None
        row = {"task": PROTOCOL, "place": str(place or "needs both widths"), "model": label}
        for cell in line:
            sizes = {key: cell[key] for key in ("d_model", "params_total", "state_bytes")}
            hardest = fmean(part["recall"] for part in cell.parts.get(HARDEST, [{"recall": 0}]))
            numbers.append(
                {"task": PROTOCOL, "model": label, "family": cell["family"], **sizes, "lr": cell.lr}
                | interval_numbers(cell.test)
                | {
                    "place": place,
                    "recall_at_16_pairs": hardest,
                    "improving": cell.count("improving"),
                }
            )
            width, state = cell["d_model"], cell["state_bytes"]
            row[f"recall at width {width}"] = interval_words(cell.test)
            row[f"parameters, state bytes at {width}"] = (
                f"{cell['params_total']:,}; {'?' if state is None else f'{state:,}'}"
            )
        words.append(row)
    frames = pd.DataFrame(numbers), pd.DataFrame(words).fillna("")
    return Table("leaderboard", "Leaderboard", CAPTION, *frames)


def board_charts(board: Board) -> list[Chart]:
    """Recall against parameters, and against state."""
    axes = {
        "params": ("params_total", "Parameters"),
        "state": ("state_bytes", "State size (bytes)"),
    }
    return [
        Chart(f"leaderboard_{name}", x_label, "Leaderboard recall", _panels(board, key))
        for name, (key, x_label) in axes.items()
    ]


def _panels(board: Board, key: str) -> Iterator[Panel]:
    """A panel per family, with the user's models in each and all others in grey."""
    lines = [Line(row[0], {c[key]: c.test for c in row if c[key]}) for row in board.lines.values()]
    lines = [line for line in lines if line.points]
    yours = [line for line in lines if line.cell.label.endswith(YOURS)]
    ours = [line for line in lines if not line.cell.label.endswith(YOURS)]
    for family, members in group(ours, lambda line: line.cell["family"]).items():
        levels = {"guessing": members[0].cell["guessing"]}
        yield Panel(family.replace("_", " "), members + yours, levels, behind=ours)
