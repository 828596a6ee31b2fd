"""Which runs of a grid had the best learning rate, chosen as the report chooses it."""

from collections.abc import Sequence

from zoology_bench.analysis.cells import identity, make_cells
from zoology_bench.runs.plan import Run


def best_runs(runs: Sequence[Run]) -> list[Run]:
    """No run is the best while one is missing or has failed: its rate might win."""
    records = [record for run in runs if (record := run.folder.kept_result())]
    if len(records) < len(runs):
        return []
    best = {(identity(cell.runs[0]), cell.lr) for cell in make_cells(records)}
    return [run for run, r in zip(runs, records, strict=True) if (identity(r), r["lr"]) in best]
