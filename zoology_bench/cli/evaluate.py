"""Score a trained run, or every run of a sweep, on task settings that it never saw.

  evaluate runs/default/attention-mqar-0123456789ab task.seq_len=128,256,512
  evaluate runs/gap task.seq_len=32 task.num_pairs=2,4,8

The scores are kept with the run, and `report` draws them.
"""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from zoology_bench.cli.options import add_settings
from zoology_bench.errors import InputError, require


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run's folder, or a sweep's")
    add_settings(parser)


def run(args: Namespace) -> int:
    require(args.run.is_dir(), f"{args.run} is not a folder.")
    from zoology_bench.cli.terminal import console, recall_fact
    from zoology_bench.runs.catalog import Catalog
    from zoology_bench.runs.evaluate import changed_task, evaluate, load_trained
    from zoology_bench.runs.grid import describe_point, expand
    from zoology_bench.runs.overrides import parse
    from zoology_bench.runs.record import RunFolder
    from zoology_bench.training.machine import tune_process

    tune_process()
    points = expand({}, parse(args.settings, Catalog()).values)
    members = [RunFolder(path.parent) for path in sorted(args.run.glob("*/result.json"))]
    finished = [f for f in members if (f.kept_result() or {}).get("status") == "finished"]
    refused = False
    for folder in finished or [RunFolder(args.run)]:
        trained = load_trained(folder)
        tasks = [changed_task(trained, point) for point in points]
        console.print(folder.path, "" if trained.record["causal"] else "NON-CAUSAL", style="bold")
        for point, task in zip(points, tasks, strict=True):
            name = describe_point(point) or "as trained"
            try:
                scores = evaluate(trained, task)
                console.print(
                    f"  {name}: test recall {recall_fact(scores)} on {scores['answers']:,} answers"
                )
            except InputError as error:
                print(f"  {name}: {error}", file=sys.stderr)
                refused = True
    return int(refused)
