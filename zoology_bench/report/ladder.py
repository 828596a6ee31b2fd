"""What runs on a ladder add to a report: capacities, recall at each load, and the gap."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from zoology_bench.errors import require
from zoology_bench.records.aggregate import Cell, Estimate, estimate, group
from zoology_bench.records.record import CONTINUES, Record
from zoology_bench.report.charts import Chart, Line, Panel, by_size, curves, pooled, widths
from zoology_bench.report.tables import Table, flags, is_reference
from zoology_bench.tasks.ladder import LOAD
from zoology_bench.training.capacity import HELD, in_words

USUAL_LOAD = 16
CAPACITY = f"Pairs held at recall {HELD}"
GAP = "gap"  # the figure that goes with the conclusion
CAPTION = (
    f"Capacity is the number of pairs at which test recall falls through {HELD}: the mean over "
    "seeds, and each seed's. A stalled run has none, and is left out; a diverged one counts as 0. "
    '"At least" marks a model that held the largest load. Growth is how validation capacity was '
    "changing for each doubling of the steps."
)


def at_load(cell: Cell, load: int | None) -> Cell:
    """The cell as if it had been tested at that load alone; by default, at up to 16 pairs."""
    scored = [x for run in cell.runs for x in _recalls(run)]
    scored = scored or [load or min(USUAL_LOAD, cell["task.max_pairs"] or USUAL_LOAD)]  # diverged
    pairs = load or max((x for x in scored if x <= USUAL_LOAD), default=min(scored))
    require(pairs in scored, f"--load {pairs}: {cell.setting} was not scored at that load.")

    def narrowed(run: Record) -> Record:
        return run.model_copy(
            update={"test_recall": _recalls(run).get(pairs, 0.0), "guessing": 1 / pairs}
        )

    by_lr = {lr: [*map(narrowed, runs)] for lr, runs in cell.by_lr.items()}
    return replace(cell, by_lr=by_lr, setting=f"{cell.setting} at {pairs} pairs")


def held(cell: Cell) -> Estimate | None:
    """None if every seed stalled."""
    known = [pairs for pairs in map(_capacity, cell.runs) if pairs is not None]
    at_least = any(run.capacity_at_least for run in cell.runs)
    return estimate(known)._replace(at_least=at_least) if known else None


def capacity_table(cells: Sequence[Cell]) -> Table:
    """A row for each architecture and width."""
    numbers, words = [], []
    for cell in cells:
        pairs, growth = held(cell), cell.mean("capacity_growth")
        name = {"task": cell.setting, "model": cell.label}
        numbers.append(
            name
            | {key: cell[key] for key in ("family", "d_model", "params_total", "state_bytes")}
            | {
                "lr": cell.lr,
                "capacity": pairs and pairs.mean,
                "capacity_at_least": pairs and pairs.at_least,
                "capacity_low": pairs and pairs.low,
                "capacity_high": pairs and pairs.high,
                "capacity_growth": growth,
                "seeds": len(cell.runs),
                "stalled": cell.count("stalled"),
                "diverged": cell.count("diverged"),
            }
        )
        words.append(
            name
            | {
                "width": str(cell["d_model"]),
                "parameters": f"{cell['params_total']:,}",
                "lr": f"{cell.lr:g}",
                "capacity": in_words(pairs.mean, pairs.at_least) if pairs else "none",
                "seeds": ", ".join(map(_seed_words, cell.runs)),
                "largest / smallest": _spread_words(pairs),
                "growth": "" if math.isnan(growth) else f"{growth - 1:+.0%}",
                "flags": ", ".join(flags(cell)),
            }
        )
    return Table("capacity", "Capacity", CAPTION, pd.DataFrame(numbers), pd.DataFrame(words))


def conclusion(cells: Sequence[Cell]) -> str:
    """Attention's best against the convolutions' best, if all had one task and one training.

    A size at which a seed stalled has no say: its capacity is that of the lucky seeds.
    """
    sound = (c for c in cells if c["causal"] and not (c.count("stalled") or c[CONTINUES]))
    measured = [(cell, pairs) for cell in sound if (pairs := held(cell))]
    attention = [(c, pairs) for c, pairs in measured if is_reference(c)]
    convolutions = [(c, pairs) for c, pairs in measured if c["family"] == "convolution"]
    alike = len({(c.setting, c.training) for c, _ in attention + convolutions}) == 1
    if not (attention and convolutions and alike):
        return ""
    (smallest, most), (_, theirs) = (
        max(side, key=lambda found: (found[1].mean, -found[0]["params_total"]))
        for side in (attention, convolutions)
    )
    largest = max(cell["params_total"] for cell, _ in convolutions)
    return (
        f"Attention holds {in_words(most.mean, most.at_least)} key-value pairs with "
        f"{smallest['params_total']:,} parameters; of the gated convolutions, with up to "
        f"{largest:,}, the best holds {in_words(theirs.mean, theirs.at_least)}."
    )


def ladder_charts(cells: Sequence[Cell], load: int | None) -> list[Chart]:
    """Capacity against size and steps, and recall against load."""
    sizes = {
        "params": ("params_total", "Parameters"),
        "state": ("state_bytes", "State size at the largest load (bytes)"),
    }
    return [
        Chart(GAP, "Parameters", "Recall and capacity", _side_by_side(cells, load)),
        *(
            Chart(f"capacity_vs_{name}", x_label, CAPACITY, _capacities(cells, key))
            for name, (key, x_label) in sizes.items()
        ),
        Chart("recall_by_load", "Key-value pairs", "Test recall", _by_load(cells), markers=False),
        Chart(
            "capacity_curves",
            "Step",
            "Validation capacity",
            (replace(panel, in_pairs=True) for panel in curves(cells, "valid_capacity")),
            log_x=False,
            markers=False,
        ),
    ]


def _side_by_side(cells: Sequence[Cell], load: int | None) -> Iterator[Panel]:
    for same in group(cells, lambda cell: cell.setting).values():
        for panel in by_size([at_load(cell, load) for cell in same], "params_total"):
            yield replace(panel, y_label="Test recall")
        for panel in _capacities(same, "params_total"):
            yield replace(panel, y_label=CAPACITY)


def _capacities(cells: Sequence[Cell], key: str) -> Iterator[Panel]:
    for setting, same in group(cells, lambda cell: cell.setting).items():
        lines = [
            Line(row[0], {c[key]: pairs for c in row if c[key] and (pairs := held(c))})
            for row in group(same, lambda cell: cell.label).values()
        ]
        if drawn := [line for line in lines if line.points]:
            yield Panel(setting, drawn, in_pairs=True)


def _by_load(cells: Sequence[Cell]) -> Iterator[Panel]:
    for title, same in widths(cells):
        lines = []
        for cell in same:
            loads = {load for run in cell.runs for load in _recalls(run)}
            recalls = ((x, by.get(x, 0.0)) for by in map(_recalls, cell.runs) for x in loads)
            lines += [Line(cell, pooled(recalls))] if loads else []
        if lines:
            yield Panel(title, lines, {"guessing": {load: 1 / load for load in lines[0].points}})


def _recalls(run: Record) -> dict[int, float]:
    """By load. A diverged run has none."""
    columns = run.slices.get(LOAD, {})
    return dict(zip(columns.get("value", []), columns.get("recall", []), strict=True))


def _capacity(run: Record) -> float | None:
    return run.capacity if run.status == "finished" else 0.0


def _seed_words(run: Record) -> str:
    if run.capacity is None:
        return str(run.outcome or run.status)
    return in_words(run.capacity, bool(run.capacity_at_least))


def _spread_words(pairs: Estimate | None) -> str:
    """Seeds that all top the ladder agree only in that."""
    if not pairs or not pairs.low > 0 or (pairs.at_least and pairs.low == pairs.high):
        return ""
    return f"{'at least ' if pairs.at_least else ''}{pairs.high / pairs.low:.2f}"
