"""Measure associative memories without training: a table, a figure and a record.

  capacity                                     retrieval against load, for five memories
  capacity vary=beta                           or noise, steps, correlation, count
  capacity memory=classical dim=100,400 load=0.1,0.14,0.18
  capacity similarity=dot,manhattan separation=softmax,max vary=noise
  capacity patterns=keys.npy memory=modern count=1000 vary=beta
  capacity study=cliff                         or growth, kanerva, outer, worked, identities

Several values of a setting make several lines. out=DIR names the folder.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from zoology_bench.cli.options import add_settings
from zoology_bench.errors import require


def arguments(parser: ArgumentParser) -> None:
    add_settings(parser)


def run(args: Namespace) -> int:
    from zoology_bench.analysis.capacity import write_study
    from zoology_bench.cli.terminal import console, print_table, progress_bar
    from zoology_bench.memories.studies import STUDIES
    from zoology_bench.runs.capacity import plan_study
    from zoology_bench.runs.catalog import Catalog
    from zoology_bench.runs.fingerprint import digest
    from zoology_bench.runs.overrides import parse
    from zoology_bench.training.machine import tune_process

    tune_process()
    given = parse(args.settings, Catalog())
    require(not given.launcher, "hydra.* settings are for a sweep's launcher.")
    (named,) = given.values.pop("out", [None])
    study = plan_study(given.values)
    out = Path(
        named or f"runs/capacity/{study.name}-{digest([study.grid, study.data])}"
    ).expanduser()
    out.mkdir(parents=True, exist_ok=True)
    with progress_bar(transient=True) as bar:
        line, total = bar.add_task("measuring", note=""), len(study.trials)
        rows = list(bar.track(study.rows(), None if study.name in STUDIES else total, task_id=line))
    table, laws = write_study(study, rows, out)

    def word(cell: object) -> object:
        if not isinstance(cell, float):
            return cell
        return "" if cell != cell else f"{cell:.1e}" if 0 < abs(cell) < 5e-5 else f"{cell:.4f}"

    print_table(list(table.columns), table.astype(object).map(word).values.tolist())
    console.print("\n".join(["", *laws, f"Folder: {out}"]))
    return 0
