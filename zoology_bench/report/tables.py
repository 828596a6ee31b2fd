"""The report's tables. Each has numbers for a CSV file, and words for a reader."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from statistics import fmean
from typing import Any

import pandas as pd

from zoology_bench.records.aggregate import Cell, Estimate, describe, estimate, group, task_settings
from zoology_bench.records.record import CONTINUES

REFERENCE = "attention"
SMALLEST_GAP = 0.05  # a share of less than this would be noise
AVERAGED = ("ceiling", "test_overlap", "answers", "wrong")
LOSSES = ("test_loss", "test_loss_hits", "test_loss_rest")
FLAGGED = ("improving", "stopped", "stalled", "overfit", "diverged")
Row = dict[str, Any]


@dataclass(frozen=True)
class Table:
    """The same content twice: as `numbers`, and as `words` for a reader."""

    name: str
    title: str
    caption: str
    numbers: pd.DataFrame
    words: pd.DataFrame


def headline(cells: Sequence[Cell], threshold: float) -> Table:
    """The fewest parameters at which each architecture reaches the threshold."""
    numbers = []
    for panel in group(cells, lambda cell: cell.setting).values():
        lines = group(panel, lambda cell: cell.label).values()
        rows = [_fewest(line, threshold) | _gap_closed(line, panel) for line in lines]
        reached = [
            r for r, line in zip(rows, lines, strict=True) if is_reference(line[0]) and r["reached"]
        ]
        reference = min(reached, key=lambda row: row["params_total"], default=None)
        numbers += [row | _multiples(row, reference) for row in rows]
    caption = (
        f"The smallest tested size whose mean test recall is at least {threshold:g}, and in "
        "brackets its multiple of attention's. "
        "Beside it, the tested size just below, with its recall: "
        "the true size lies between the two. Gap closed is (hybrid - convolution) / "
        "(attention - convolution) in test recall, summed over the widths at which the best "
        f"convolution trails attention by more than {SMALLEST_GAP:g}."
    )
    words = pd.DataFrame(map(_headline_words, numbers))
    title = f"Fewest parameters for recall {threshold:g}"
    return Table("headline", title, caption, pd.DataFrame(numbers), words)


def summary(cells: Sequence[Cell]) -> Table:
    """A row for each cell."""
    sizes = ("d_model", "params_total", "params_non_embedding", "state_bytes")
    numbers = [
        {"task": cell.setting, "model": cell.label, "family": cell["family"]}
        | {key: cell[key] for key in sizes}
        | {"lr": cell.lr, "lr_edge": cell.edge, "lrs_tried": len(cell.rates_tried)}
        | {"valid_recall": cell.valid}
        | interval_numbers(cell.test)
        | {"seeds": len(cell.runs), "solved_share": cell.count("solved") / len(cell.runs)}
        | {key: cell.count(key) for key in ("improving", "stalled", "diverged")}
        | {key: cell[key] for key in ("chance", "guessing", "code")}
        | {key: cell.mean(key) for key in cell.runs[0] if key.startswith(AVERAGED)}
        for cell in cells
    ]
    words = [
        {
            "task": cell.setting,
            "model": cell.label,
            "width": str(cell["d_model"]),
            "parameters": f"{cell['params_total']:,}",
            "lr": f"{cell.lr:g}",
            "test recall": interval_words(cell.test),
            "solved": f"{cell.count('solved')}/{len(cell.runs)}",
            "flags": ", ".join(flags(cell)),
        }
        for cell in cells
    ]
    caption = (
        "The learning rate is chosen on validation recall. Test recall is the mean over seeds "
        "with the lowest and highest; a diverged run counts as 0. Solved is out of all seeds."
    )
    return Table("summary", "Test recall", caption, pd.DataFrame(numbers), pd.DataFrame(words))


def evaluations(cells: Sequence[Cell]) -> Table:
    """A row for each cell and each setting that `evaluate` scored it on."""
    numbers, words = [], []
    for cell in cells:
        trained = dict(task_settings(cell.runs[0]))
        for settings, items in group(cell.scores(), task_settings).items():
            changed = [key for key, value in settings if trained.get(key) != value]
            recall = estimate([item["test_recall"] for item in items])
            row = {
                "task": cell.setting,
                "model": cell.label,
                "width": cell["d_model"],
                "scored on": describe(cell["task"], dict(settings), changed),
                "seeds": len(items),
            }
            keys = LOSSES if cell.on_loss and not cell.count("diverged") else ()
            losses = {k: fmean(i[k] for i in items) for k in keys if items[0].get(k) is not None}
            numbers.append(row | interval_numbers(recall) | losses)
            words.append(
                row
                | {"test recall": interval_words(recall)}
                | {key.replace("_", " "): f"{value:.3f}" for key, value in losses.items()}
            )
    caption = "Runs at the chosen learning rate, scored by `evaluate`."
    frames = pd.DataFrame(numbers), pd.DataFrame(words).fillna("").astype(str)
    return Table("evaluations", "Recall on other settings", caption, *frames)


def is_reference(cell: Cell) -> bool:
    """True for the attention that others are measured against."""
    return (
        cell["model"] == REFERENCE and cell.is_as_named and cell["causal"] and not cell[CONTINUES]
    )


def _fewest(line: Sequence[Cell], threshold: float) -> Row:
    """The sizes on either side of the threshold: the true one lies between them."""
    short = list(takewhile(lambda cell: cell.test.mean < threshold, line))
    first = line[len(short)] if len(short) < len(line) else None
    sizes = ("d_model", "params_total", "params_non_embedding")
    stopped = [cell for cell in short if cell.stopped_below(threshold)]
    failed = [cell for cell in short if not cell.stopped_below(threshold)]
    return {
        "task": line[0].setting,
        "model": line[0].label,
        "reached": first is not None,
        **{key: first[key] if first else None for key in sizes},
        "test_recall": first.test.mean if first else None,
        "short_params_total": failed[-1]["params_total"] if failed else None,
        "short_test_recall": failed[-1].test.mean if failed else None,
        "stopped_at": stopped[0]["train.stop_at"] if stopped else None,
    }


def _multiples(row: Row, reference: Row | None) -> Row:
    counts = {"multiple": "params_total", "multiple_non_embedding": "params_non_embedding"}
    known = reference and row["reached"] and not (row["stopped_at"] or reference["stopped_at"])
    return {
        name: row[count] / reference[count] if reference and known else None
        for name, count in counts.items()
    }


def _gap_closed(line: Sequence[Cell], panel: Sequence[Cell]) -> Row:
    closed = gap = 0.0
    for hybrid in line if line[0]["family"] == "hybrid" else []:
        alike = (c for c in panel if (c.size, c.training) == (hybrid.size, hybrid.training))
        peers = [cell for cell in alike if cell["causal"] is not False]
        sides = filter(is_reference, peers), (c for c in peers if c["family"] == "convolution")
        top, bottom = (max(side, key=lambda cell: cell.valid, default=None) for side in sides)
        if top and bottom and top.test.mean - bottom.test.mean > SMALLEST_GAP:
            closed += hybrid.test.mean - bottom.test.mean
            gap += top.test.mean - bottom.test.mean
    return {"gap_closed": closed / gap if gap else None}


def _headline_words(row: Row) -> dict[str, str]:
    words = {"task": row["task"], "model": row["model"]}
    for name, count, multiple in (
        ("parameters", row["params_total"], row["multiple"]),
        ("non-embedding", row["params_non_embedding"], row["multiple_non_embedding"]),
    ):
        if row["stopped_at"]:  # a size that was stopped early might have reached it
            stop = f"stopped at recall {row['stopped_at']:g}"
            words[name] = f"at most {count:,}" if row["reached"] else f"unknown: {stop}"
            continue
        words[name] = f"{count:,}" if row["reached"] else "not reached"
        words[name] += f" ({multiple:,.1f}x)" if multiple else ""
    short = "{short_params_total:,} ({short_test_recall:.3f})"
    nothing = "" if row["stopped_at"] else "none smaller"
    words["fell short at"] = short.format_map(row) if row["short_params_total"] else nothing
    words["gap closed"] = "" if row["gap_closed"] is None else f"{row['gap_closed']:.0%}"
    return words


def flags(cell: Cell) -> list[str]:
    """What a reader should know of the cell's runs, in a few words each."""
    counts = {what: cell.count(what) for what in FLAGGED}
    edge = [f"{cell.edge} lr"] if cell.edge else []
    return edge + [f"{n} {what}" for what, n in counts.items() if n]


def interval_numbers(recall: Estimate) -> Row:
    """The mean, lowest and highest, as columns."""
    return {"test_recall": recall.mean, "test_low": recall.low, "test_high": recall.high}


def interval_words(recall: Estimate) -> str:
    """`0.950 [0.900, 0.990]`"""
    interval = "" if math.isnan(recall.low) else f" [{recall.low:.3f}, {recall.high:.3f}]"
    return f"{recall.mean:.3f}{interval}"
