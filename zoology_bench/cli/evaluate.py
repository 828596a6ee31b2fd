"""Score a trained run, or every run of a sweep, on task settings that it never saw.

  evaluate runs/default/attention-mqar-0123456789ab task.seq_len=128,256,512
  evaluate runs/gap task.filler=random

The scores are kept with the run, and `report` draws them. A pretrained language model, from the
Hugging Face Hub or a folder, is scored on MQAR in its own vocabulary, or on text:

  evaluate distilbert/distilgpt2 task.num_pairs=4,16
  evaluate distilbert/distilgpt2 task=text task.path=notes/
"""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zoology_bench.cli.options import add_new_places, add_settings
from zoology_bench.errors import InputError, require

if TYPE_CHECKING:
    from zoology_bench.records.record import Scores

ROWS, OUT = 200, Path("runs/pretrained")


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run's folder, a sweep's, or a model")
    add_settings(parser)
    add_new_places(parser)
    parser.add_argument("--rows", type=int, help=f"for a pretrained model (default: {ROWS})")
    parser.add_argument("--out", type=Path, help=f"for its scores (default: {OUT})")


def run(args: Namespace) -> int:
    from zoology_bench.config.grid import expand
    from zoology_bench.config.overrides import parse
    from zoology_bench.evaluation.hub import is_pretrained
    from zoology_bench.training.machine import tune_process

    tune_process()
    points = expand({}, parse(args.settings))
    if is_pretrained(args.run):
        return _pretrained(args, points)
    root = Path(args.run)
    require(root.is_dir(), f"{root} is not a folder, nor a Hub name such as distilbert/distilgpt2.")
    require(args.rows is args.out is None, "--rows and --out are for pretrained models.")
    return _runs(root, points, args)


def _runs(root: Path, points: Sequence[Any], args: Namespace) -> int:
    from zoology_bench.evaluation.moved import Moved
    from zoology_bench.evaluation.trained import changed_task, evaluate, load_trained
    from zoology_bench.records.folder import RunFolder, ended_runs
    from zoology_bench.terminal import console

    finished = [f for f in ended_runs(root) if (r := f.kept_result()) and r.status == "finished"]
    refused, moved = 0, Moved(args.config_dir, args.data, points[0].get("task.path"))
    for folder in finished or [RunFolder(root)]:
        trained = load_trained(folder, moved)
        tasks = [changed_task(trained, point) for point in points]
        console.print(folder.path, "" if trained.record.causal else "NON-CAUSAL", style="bold")
        refused |= _each(points, tasks, partial(evaluate, trained), "as trained")
    return refused


def _pretrained(args: Namespace, points: Sequence[Any]) -> int:
    from zoology_bench.config.catalog import Catalog
    from zoology_bench.config.compose import Composer
    from zoology_bench.evaluation.hub import load_pretrained
    from zoology_bench.evaluation.pretrained import Pretrained, evaluate, task_settings
    from zoology_bench.terminal import console
    from zoology_bench.training.machine import accelerator

    rows, out = ROWS if args.rows is None else args.rows, args.out or OUT
    require(rows > 0, "--rows must be at least 1.")
    composer = Composer(Catalog())
    tasks = [task_settings(composer, point) for point in points]
    model, tokenizer = load_pretrained(args.run)
    subject = Pretrained(args.run, model.to(accelerator({})), tokenizer)
    out.mkdir(parents=True, exist_ok=True)
    console.print(f"{args.run}, with its scores in {out}", style="bold")

    return _each(points, tasks, partial(evaluate, subject, rows=rows, out=out), "task=mqar")


def _each(
    points: Sequence[Any], tasks: Sequence[Any], score: Callable[[Any], Scores], plain: str
) -> int:
    """A setting that the model cannot take does not stop the others."""
    from zoology_bench.config.grid import describe_point
    from zoology_bench.records.summary import capacity_facts, loss_fact, recall_fact
    from zoology_bench.terminal import console

    refused = False
    for point, task in zip(points, tasks, strict=True):
        name = describe_point(point) or plain
        try:
            scores = score(task)
        except InputError as error:
            print(f"  {name}: {error}", file=sys.stderr)
            refused = True
            continue
        fact = f"loss {loss}" if (loss := loss_fact(scores)) else f"recall {recall_fact(scores)}"
        console.print(f"  {name}: test {fact} on {scores.answers:,} answers")
        for what, fact in capacity_facts(scores).items():
            console.print(f"    {what}: {fact}")
        if "rare_in" in scores:
            console.print(
                "    rare: a count of at most {hit_cutoff} in {rare_in}".format_map(scores)
            )
    return int(refused)
