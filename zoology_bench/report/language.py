"""Language models: their loss on recall hits and on the rest, and where they trail attention."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from statistics import fmean

import pandas as pd

from zoology_bench.records.aggregate import Cell, estimate, group, loss
from zoology_bench.report.charts import Chart, Line, Panel, Points, pooled, widths
from zoology_bench.report.tables import LOSSES, Row, Table, flags, interval_words, is_reference
from zoology_bench.tasks.bigrams import SEEN

SMALL_GAP = 0.01  # nats


def gap_share(gap: float, on_hits: float) -> float:
    """`on_hits` is the hits' share of the tokens, times the gap on them. No gap has no share."""
    return (
        min(max(on_hits / gap, 0.0), 1.0)
        if gap >= SMALL_GAP and math.isfinite(on_hits)
        else math.nan
    )


def language(cells: Sequence[Cell]) -> Table:
    """The table of losses, and of the gap to attention."""
    numbers, words = [], []
    for cell in cells:
        test = estimate([loss(run, "test") for run in cell.runs])
        name = {"task": cell.setting, "model": cell.label, "width": cell["d_model"]}
        row = name | {"params_total": cell["params_total"], "lr": cell.lr, "seeds": len(cell.runs)}
        row |= {key: _mean(cell, key) for key in (*LOSSES, "hit_share")}
        row |= {"test_low": test.low, "test_high": test.high, "hit_cutoff": cell["hit_cutoff"]}
        row |= _gaps(cell, _reference(cell, cells))
        no_gap = math.isnan(row["gap_share"]) and math.isfinite(row["gap_hits"])
        numbers.append(row)
        words.append(
            name
            | {
                "parameters": f"{cell['params_total']:,}",
                "lr": f"{cell.lr:g}",
                "test loss": "" if cell.count("diverged") else interval_words(test),
                "on hits": _word(row["test_loss_hits"], "{:.3f}"),
                "on the rest": _word(row["test_loss_rest"], "{:.3f}"),
                "hits": _word(row["hit_share"], "{:.2%}"),
                "gap": _word(row["gap"], "{:+.3f}"),
                "gap on hits": _word(row["gap_hits"], "{:+.3f}"),
                "share on hits": "no gap" if no_gap else _word(row["gap_share"], "{:.0%}"),
                "flags": ", ".join(flags(cell)),
            }
        )
    caption = (
        "Loss in nats a token, at the learning rate with the lowest validation loss. A hit repeats "
        "a bigram from earlier in its row that is rare in training. The gap is the loss minus "
        "attention's at the same size and training. Its share on hits is (share of hits) x (gap "
        f"on hits) / gap, between 0 and 100%. There is no gap to share if it is under {SMALL_GAP}, "
        "or if some seed is as good as one of attention's."
    )
    frames = pd.DataFrame(numbers), pd.DataFrame(words).astype(str)
    return Table("text", "Loss on recall hits and on the rest", caption, *frames)


def language_charts(cells: Sequence[Cell]) -> list[Chart]:
    """Loss against size, rate and steps, and by how rare a bigram is."""
    chart = partial(Chart, is_share=False)
    count = "Times that training has the bigram, at most"
    return [
        chart("loss_vs_params", "Parameters", "Test loss", _by_size(cells)),
        chart("loss_vs_lr", "Learning rate", "Validation loss", _panels(cells, _rates)),
        chart("loss_curves", "Step", "Validation loss", _panels(cells, _curve), False, False),
        chart("loss_by_count", count, "Loss on repeated bigrams", _panels(cells, _by_count)),
        chart(
            "gap_share_by_cutoff",
            "Cutoff for a rare bigram",
            "Share of the gap on hits",
            _panels(cells, partial(_by_cutoff, cells)),
        ),
    ]


def _mean(cell: Cell, key: str) -> float:
    """With a seed that diverged there is none: the others alone would flatter the model."""
    return math.nan if cell.count("diverged") else cell.mean(key)


def _reference(cell: Cell, cells: Sequence[Cell]) -> Cell | None:
    place = cell.setting, cell.size, cell.training
    peers = (c for c in cells if is_reference(c) and (c.setting, c.size, c.training) == place)
    sound = (peer for peer in peers if not peer.count("diverged"))
    best = min(sound, key=lambda peer: peer.mean("valid_loss"), default=None)
    return None if best is cell else best


def _gaps(cell: Cell, reference: Cell | None) -> Row:
    gap, hits, rest = (
        _mean(cell, key) - _mean(reference, key) if reference else math.nan for key in LOSSES
    )
    share = gap_share(gap, cell.mean("hit_share") * hits)
    if reference and _overlap(cell, reference):
        share = math.nan
    return {"gap": gap, "gap_hits": hits, "gap_rest": rest, "gap_share": share}


def _overlap(cell: Cell, reference: Cell) -> bool:
    """Its best seed is no worse than the reference's worst."""
    best = min(loss(run, "test") for run in cell.runs)
    return best <= max(loss(run, "test") for run in reference.runs)


def _word(value: float, form: str) -> str:
    return "" if math.isnan(value) else form.format(value)


def _finite(pairs: Iterable[tuple[float, float]]) -> Points:
    return {x: y for x, y in pooled(pairs).items() if math.isfinite(y.mean)}


def _panels(cells: Sequence[Cell], points: Callable[[Cell], Points]) -> Iterator[Panel]:
    for title, same in widths(cells):
        if lines := [Line(cell, drawn) for cell in same if (drawn := points(cell))]:
            yield Panel(title, lines)


def _by_size(cells: Sequence[Cell]) -> Iterator[Panel]:
    for setting, panel in group(cells, lambda cell: cell.setting).items():
        lines = [
            Line(row[0], _finite((c["params_total"], loss(r, "test")) for c in row for r in c.runs))
            for row in group(panel, lambda cell: cell.label).values()
        ]
        if drawn := [line for line in lines if line.points]:
            yield Panel(setting, drawn)


def _rates(cell: Cell) -> Points:
    return _finite((lr, loss(run, "valid")) for lr, runs in cell.by_lr.items() for run in runs)


def _curve(cell: Cell) -> Points:
    curves = (run.curve for run in cell.runs if "valid_loss" in run.curve)
    return _finite(pair for c in curves for pair in zip(c["step"], c["valid_loss"], strict=True))


def _repeated(cell: Cell) -> dict[int, tuple[float, int]]:
    """By their count in training, with 0 taken as 1: the mean loss, and how many a run has."""
    slices = [run.slices.get(SEEN) for run in cell.runs]
    rows = [zip(s["value"], s["loss"], s["n"], strict=True) for s in slices if s and all(slices)]
    found = {}
    for count, same in group(chain(*rows), lambda row: max(1, row[0])).items():
        _, losses, ns = zip(*same, strict=True)
        found[count] = fmean(losses, ns), sum(ns) // len(slices)
    return found


def _by_count(cell: Cell) -> Points:
    return _finite((count, mean) for count, (mean, _) in _repeated(cell).items())


def _by_cutoff(cells: Sequence[Cell], cell: Cell) -> Points:
    if not (reference := _reference(cell, cells)) or _overlap(cell, reference):
        return {}
    theirs, gap = _repeated(reference), _gaps(cell, reference)["gap"]
    on_hits, pairs = 0.0, []
    for count, (mean, n) in sorted(_repeated(cell).items()):
        on_hits += (mean - theirs[count][0]) * n / cell["answers"]
        pairs.append((count, gap_share(gap, on_hits)))
    return _finite(pairs)
