"""Measure associative memories without training: a table, a figure and a record.

  capacity                                     retrieval against load, for five memories
  capacity vary=beta                           or noise, steps, correlation, count
  capacity memory=classical dim=100,400 load=0.1,0.14,0.18
  capacity similarity=dot,manhattan separation=softmax,max vary=noise
  capacity patterns=keys.npy memory=modern count=1000 vary=beta
  capacity study=cliff                         or growth, kanerva, outer, worked, identities

Several values of a setting make several lines. out=DIR names the folder.
"""

import math
from argparse import ArgumentParser, Namespace
from pathlib import Path

from zoology_bench.cli.options import add_settings


def arguments(parser: ArgumentParser) -> None:
    add_settings(parser)


def run(args: Namespace) -> int:
    from zoology_bench.config.overrides import parse
    from zoology_bench.memory_studies.output import write_study
    from zoology_bench.memory_studies.plan import plan_study
    from zoology_bench.memory_studies.studies import STUDIES
    from zoology_bench.records.fingerprint import digest
    from zoology_bench.terminal import console, print_table, progress_bar
    from zoology_bench.training.machine import tune_process

    tune_process()
    given = parse(args.settings)
    (named,) = given.pop("out", [None])
    study = plan_study(given)
    out = Path(
        named or f"runs/capacity/{study.name}-{digest([study.grid, study.data])}"
    ).expanduser()
    out.mkdir(parents=True, exist_ok=True)
    total = None if study.name in STUDIES else len(study.trials)
    rows = list(progress_bar("measuring", study.rows(), total))
    table, laws = write_study(study, rows, out)

    def word(cell: object) -> object:
        if not isinstance(cell, float):
            return cell
        if math.isnan(cell):
            return ""
        return f"{cell:.1e}" if 0 < abs(cell) < 5e-5 else f"{cell:.4f}"

    print_table(list(table.columns), table.astype(object).map(word).values.tolist())
    console.print("\n".join(["", *laws, f"Folder: {out}"]))
    return 0
