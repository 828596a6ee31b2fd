"""What a reader must know before trusting a report's numbers."""

from collections.abc import Sequence

from zoology_bench.records.aggregate import Cell, group
from zoology_bench.records.code_history import newest_code
from zoology_bench.records.record import Record
from zoology_bench.records.results import Results

NOTABLE = 0.01


def cautions(results: Results, cells: Sequence[Cell], threshold: float) -> dict[str, list[str]]:
    """Each kind of caution, with the runs or cells that it applies to."""
    several_tasks = len({cell.setting for cell in cells}) > 1

    def name(cell: Cell) -> str:
        on = f" on {cell.setting}" if several_tasks else ""
        return f"{cell.label} at width {cell['d_model']}{on}"

    def status(wanted: str) -> list[Record]:
        return [record for record in results.records if record.status == wanted]

    unsolved = [
        cell for cell in cells if cell.count("solved") + cell.count("stopped") < len(cell.runs)
    ]
    found = {
        "Damaged, and skipped": results.damaged,
        "Failed": [f"{run.folder}: {run.error}" for run in status("failed")],
        "Missing: planned, with no result yet": results.missing,
        "Diverged, and counted as recall 0": [run.folder for run in status("diverged")],
        "Non-causal: may see the future": [name(c) for c in cells if c["causal"] is False],
        "Best learning rate at the edge of the grid: widen it": [
            f"{name(cell)}: {cell.lr:g} is the {cell.edge}" for cell in unsolved if cell.edge
        ],
        "Unsolved, with only one learning rate tried: use train.lr=tune": [
            name(cell) for cell in unsolved if len(cell.rates_tried) == 1
        ],
        "Stalled in the first stage of the curriculum": [
            f"{name(cell)}: {cell.count('stalled')} of {len(cell.runs)} seeds"
            for cell in cells
            if cell.count("stalled")
        ],
        "Still improving when the budget ended: the score is a lower bound": [
            f"{name(cell)}: {cell.count('improving')} of {len(cell.runs)} seeds"
            for cell in cells
            if cell.count("improving")
        ],
        "Stopped by a train.stop_at below the threshold: the score is a lower bound": [
            name(cell) for cell in cells if cell.stopped_below(threshold)
        ],
        "Cut short by a callback or trainer.max_time": [
            name(cell) for cell in cells if any(run.cut_short for run in cell.runs)
        ],
        "Seeds that continue one and the same run: their spread is too narrow": [
            name(cell) for cell in cells if _share_a_parent(cell.runs)
        ],
        "Overfit: it learned its training data by heart": [
            name(cell) for cell in cells if cell.count("overfit")
        ],
        "Reached the threshold on validation data but not on test data": [
            f"{name(cell)}: {cell.test.mean:.4f}"
            for cell in cells
            if cell.valid >= threshold > cell.test.mean and not cell.on_ladder
        ],
        "Test rows that also occur in training": [
            f"{name(cell)}: {cell.mean('test_overlap'):.1%}"
            for cell in cells
            if cell.mean("test_overlap") >= NOTABLE
        ],
        "Training left out some facts, so recall has a ceiling": [
            f"{name(cell)}: {cell.mean('ceiling'):.3f}"
            for cell in cells
            if cell.mean("unseen_facts") >= NOTABLE
        ],
        "Left out, as the model has runs with newer code: --all-code shows them": [
            f"{model} on {task}: {len(runs)} runs with code={code}"
            for (model, task, code), runs in group(results.older, _version).items()
        ],
        "Run with several versions of the code, which are kept apart": list(
            dict.fromkeys(run.model for run in newest_code(results.records)[1])
        ),
    }
    return {kind: items for kind, items in found.items() if items}


def _share_a_parent(runs: Sequence[Record]) -> bool:
    parents = [run.init_from for run in runs if run.init_from]
    return len(set(parents)) < len(parents)


def _version(record: Record) -> tuple[str, str, str | None]:
    return record.model, record.task, record.code
