"""The classes of answer across a sweep: seeds pooled, against the setting that it varies."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import torch

from zoology_bench.errors import require
from zoology_bench.evaluation.moved import IN_PLACE, Moved
from zoology_bench.evaluation.trained import load_trained
from zoology_bench.inspection.attribution import ablations, tally
from zoology_bench.inspection.findings import Findings, Row, printable
from zoology_bench.inspection.run import OWN_HEAD, validation_sample
from zoology_bench.inspection.trace import voters
from zoology_bench.inspection.votes import CLASSES, COLLISION, CONTEXT, MEMORY
from zoology_bench.records.aggregate import (
    Cell,
    estimate,
    group,
    make_cells,
    task_settings,
    varying,
)
from zoology_bench.records.code_history import newest_code
from zoology_bench.records.folder import RunFolder
from zoology_bench.records.record import Record
from zoology_bench.records.results import read_results
from zoology_bench.report.charts import Chart, Line, Panel
from zoology_bench.terminal import progress_bar

OUTVOTED = "memory outvotes a right context"
PANELS = ("recall", *CLASSES[:-1], OUTVOTED)


def inspect_sweep(
    root: Path, *, rows: int | None = None, part: str | None = None, moved: Moved = IN_PLACE
) -> tuple[Findings, Chart | None]:
    """Of each cell, the runs at the learning rate that `report` chooses."""
    records, older = newest_code(read_results(root).records)
    found, measured = Findings(printable(root.resolve().name)), []
    if older:
        found.leave_out(f"{len(older)} runs", "their models have runs with newer code")
    for cell in progress_bar("inspecting", make_cells(records)):
        name = {"task": cell.setting, "model": cell.label, "width": cell["d_model"]}
        finished = [run for run in cell.runs if run.status == "finished"]
        if diverged := len(cell.runs) - len(finished):
            found.leave_out(f"{diverged} runs of {cell.label} on {cell.setting}", "they diverged")
        if runs := [row for run in finished if (row := _measure(run, rows, part, moved))]:
            found.tables["runs"] += [name | run for run in runs]
            means = {key: fmean(run[key] for run in runs) for key in runs[0] if key != "seed"}
            shares = {key: means.pop(key) for key in ("recall", *CLASSES)}
            found.tables["cells"].append(name | {"seeds": len(runs)} | shares)
            found.tables["cell_votes"].append(name | means)
            measured.append((cell, runs))
        elif finished:
            found.leave_out(f"{cell.label} on {cell.setting}", OWN_HEAD)
    require(bool(measured), f"{root} has no finished run whose logits can be split into votes.")
    found.facts = {"runs": str(len(found.tables["runs"])), "answers": printable(part or "all")}
    if not (chart := _chart(measured, part)):
        found.leave_out("The figure", "it needs one task, with at most one setting varied")
    return found, chart


@torch.no_grad()
def _measure(run: Record, rows: int | None, part: str | None, moved: Moved) -> Row | None:
    trained = load_trained(RunFolder(Path(run.folder)), moved)
    if trained.model.before_head is not None:
        return None
    layers, sample = (
        voters(trained.model, trained.config["model"]),
        validation_sample(trained, rows, part),
    )
    count = tally(trained.model, layers, sample)
    classes = count.by_class()
    row = {"seed": run.seed, "recall": sum(c["right"] for c in classes) / len(count.due)}
    row |= {c["class"]: c["share"] for c in classes}
    row[OUTVOTED] = classes[CLASSES.index(COLLISION)]["context was right"] / len(count.due)
    row |= {f"{s}'s lead": float(count.lead_of(s).mean()) for s in (CONTEXT, MEMORY)}
    for ablation in ablations(trained.model, layers, sample, count):
        row[f"recall, {ablation['without']} silenced"] = ablation["recall, layers silenced"]
    return row


def _chart(measured: Sequence[tuple[Cell, list[Row]]], part: str | None) -> Chart | None:
    """A panel per class. Along x goes the task's setting that varies, or else the width."""
    keys = varying([dict(task_settings(cell.runs[0])) for cell, _ in measured]) or ["d_model"]
    if len(keys) > 1 or "task" in keys:
        return None
    (key,) = keys
    values = sorted({cell[key] for cell, _ in measured}, key=lambda x: (type(x).__name__, x))
    lines = group(measured, lambda pair: pair[0].label).values()
    if any(len({cell[key] for cell, _ in line}) < len(line) for line in lines):
        return None  # the width varies too
    panels = [
        Panel(
            share.capitalize(),
            [
                Line(
                    line[0][0],
                    {values.index(c[key]): estimate([r[share] for r in runs]) for c, runs in line},
                )
                for line in lines
            ],
            names=[*map(str, values)],
        )
        for share in PANELS
    ]
    return Chart("classes", key, f"Share of {part or 'answers'}", panels, log_x=False)
