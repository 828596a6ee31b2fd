"""What each figure shows, as plain data. `drawing` turns it into pictures."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from statistics import fmean

from zoology_bench.records.aggregate import (
    Cell,
    Estimate,
    Identity,
    describe,
    estimate,
    group,
    recall,
    task_settings,
)
from zoology_bench.records.record import Scores
from zoology_bench.report.slices import curve, recall_column

Points = dict[float, Estimate]


@dataclass(frozen=True)
class Line:
    """One architecture's points."""

    cell: Cell  # whose label and look it has
    points: Points


@dataclass(frozen=True)
class Panel:
    """One pair of axes."""

    title: str
    lines: list[Line]
    # Chance and guessing: one level, or a level at each x.
    levels: dict[str, float | dict[float, float]] = field(default_factory=dict)
    names: Sequence[str] = ()  # of x = 0, 1, ..., where x is a category
    behind: Sequence[Line] = ()  # in grey, for scale
    y_label: str = ""  # if it is not the chart's
    in_pairs: bool = False  # the y axis counts pairs, and doubles at each tick


@dataclass(frozen=True)
class Chart:
    """One figure."""

    name: str
    x_label: str
    y_label: str
    panels: Iterable[Panel]  # lazy: a huge report draws only the first few
    log_x: bool = True
    markers: bool = True
    is_share: bool = True  # the y axis runs from 0 to 1


def charts(cells: Sequence[Cell], at_one_load: Sequence[Cell] = ()) -> list[Chart]:
    """Against size, a ladder is drawn `at_one_load`."""
    single = [cell for cell in cells if not cell.on_ladder]
    sized = [*single, *at_one_load]
    test = "Test recall"
    by_load = (_unseen(same, key) for key, same in group(cells, lambda c: c.load_key).items())
    sizes = {
        "params": ("params_total", "Parameters"),
        "params_non_embedding": ("params_non_embedding", "Non-embedding parameters"),
        "width": ("d_model", "Width"),
        "state": ("state_bytes", "State size (bytes)"),
    }
    return [
        *(Chart(f"recall_vs_{n}", x, test, by_size(sized, key)) for n, (key, x) in sizes.items()),
        Chart(
            "recall_by_distance",
            "Distance to the key",
            test,
            _by_width(single, _distance),
            False,
            False,
        ),
        Chart("learning_curves", "Step", "Validation recall", curves(cells), False, False),
        Chart("stage_curves", "Step", "Stage", curves(cells, "stage"), False, False, False),
        Chart("recall_by_part", "Part of the task", test, _by_part(cells), False),
        Chart(
            "part_curves",
            "Step, for each part",
            "Validation recall",
            _part_curves(cells),
            True,
            False,
        ),
        Chart("recall_vs_lr", "Learning rate", "Validation recall", _by_width(cells, _rates)),
        Chart("recall_vs_length", "Sequence length", test, _unseen(cells, "task.seq_len")),
        Chart("recall_vs_load", "Key-value pairs", test, chain.from_iterable(by_load)),
    ]


def _panel(title: str, lines: Iterable[Line]) -> Iterator[Panel]:
    if drawn := [line for line in lines if line.points]:
        levels = {name: drawn[0].cell[name] for name in ("chance", "guessing")}
        yield Panel(title, drawn, {name: y for name, y in levels.items() if y is not None})


def by_size(cells: Sequence[Cell], key: str) -> Iterator[Panel]:
    """Test recall against a size column, with a panel for each task."""
    for setting, panel in group(cells, lambda cell: cell.setting).items():
        lines = group(panel, lambda cell: cell.label).values()
        yield from _panel(
            setting, (Line(row[0], {c[key]: c.test for c in row if c[key]}) for row in lines)
        )


def widths(cells: Sequence[Cell]) -> Iterator[tuple[str, list[Cell]]]:
    """A panel per task and size. Runs with a parameter budget are matched on that."""
    for setting, panel in group(cells, lambda cell: cell.setting).items():
        for (form, size), same in sorted(group(panel, lambda cell: cell.size).items()):
            yield f"{setting}\n{form.format(size)}", same


def _by_width(cells: Sequence[Cell], points: Callable[[Cell], Points]) -> Iterator[Panel]:
    for title, same in widths(cells):
        yield from _panel(title, (Line(cell, points(cell)) for cell in same))


def pooled(pairs: Iterable[tuple[float, float]]) -> Points:
    """For each x, the mean and range of its values of y."""
    return {x: estimate([y for _, y in ys]) for x, ys in group(pairs, lambda p: p[0]).items()}


def _rates(cell: Cell) -> Points:
    return pooled((lr, recall(run, "valid")) for lr, runs in cell.by_lr.items() for run in runs)


def _distance(cell: Cell, fewest: int = 100) -> Points:
    """Neighbouring distances are merged until a point rests on enough answers."""
    slices = [s for run in cell.runs if (s := run.slices.get("distance"))]
    pairs = []
    for distances in slices:
        rows: list[tuple[float, float, float]] = []
        bins = [rows]
        for row in zip(distances["value"], distances["recall"], distances["n"], strict=True):
            if sum(n for *_, n in rows) >= fewest:
                bins.append(rows := [])
            rows.append(row)
        for xs, ys, counts in (zip(*rows, strict=True) for rows in bins if rows):
            pairs.append((fmean(xs, counts), fmean(ys, counts)))
    pairs += [(x, 0.0) for x in dict(pairs) for _ in range(cell.count("diverged"))]
    return pooled(pairs)


def curves(cells: Sequence[Cell], column: str = "valid_recall") -> Iterator[Panel]:
    """A column of metrics.csv against the step."""
    for title, same in widths(cells):
        lines = _seed_lines(same, column)
        if column == "valid_recall":
            yield from _panel(title, lines)
        elif lines:
            yield Panel(title, lines)


def _seed_lines(cells: Sequence[Cell], column: str) -> list[Line]:
    """A line per seed: seeds stop at different steps, and a mean would hide their jumps."""
    lines = []
    for cell in cells:
        for run in cell.runs:
            if column == "valid_capacity" and run.outcome == "stalled":
                continue  # it has no capacity
            bounds = dict(curve(run, f"{column}_at_least"))
            points = {x: Estimate(y, y, y, (), bool(bounds.get(x))) for x, y in curve(run, column)}
            lines += [Line(cell, points)] if points else []
    return lines


def _part_curves(cells: Sequence[Cell]) -> Iterator[Panel]:
    for title, same in widths([cell for cell in cells if cell.parts]):
        for part in dict.fromkeys(part for cell in same for part in cell.parts):
            if lines := _seed_lines(same, recall_column(part)):
                yield Panel(f"{title}: {'answers' if part == 'all' else part}", lines)


def _by_part(cells: Sequence[Cell]) -> Iterator[Panel]:
    for title, same in widths([cell for cell in cells if cell.parts]):
        named = dict.fromkeys(part for cell in same for part in cell.parts if part != "all")
        for name, parts in group(named, lambda part: part.partition("/")[0]).items():
            lines = [
                Line(
                    c,
                    pooled(
                        (x, row["recall"])
                        for x, p in enumerate(parts)
                        for row in c.parts.get(p, [])
                    ),
                )
                for c in same
            ]
            names = [part.partition("/")[2] for part in parts]
            yield Panel(f"{title}, by {name}", [line for line in lines if line.points], names=names)


def _unseen(cells: Sequence[Cell], key: str) -> Iterator[Panel]:
    """Evaluations along one setting, with a panel for each choice of the other settings."""

    def others(scored: tuple[Cell, Scores]) -> Identity:
        return tuple(item for item in task_settings(scored[1]) if item[0] not in (key, "task"))

    for title, same in widths([c for c in cells if any(r.evaluations for r in c.runs)]):
        scored = [(cell, item) for cell in same for item in cell.scores(with_own=True)]
        for panel in group(scored, others).values():
            if all(item.get(key) == cell[key] for cell, item in panel):
                continue
            lines = [
                Line(line[0][0], pooled((item[key], item["test_recall"]) for _, item in line))
                for line in group(panel, lambda pair: pair[0].label).values()
            ]
            levels: dict[str, float | dict[float, float]] = {
                name: {item[key]: item[name] for _, item in panel if item.get(name) is not None}
                for name in ("chance", "guessing")
            }
            cell, item = panel[0]
            changed = [name for name, value in others(panel[0]) if cell[name] != value]
            yield Panel(describe(f"trained on {title}", item, changed), lines, levels)
