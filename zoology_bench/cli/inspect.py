"""Look inside a trained run, the runs of a sweep, or a pretrained model.

  inspect runs/default/attention-mqar-0123456789ab
  inspect runs/fact_collision --part context/contradicts
  inspect distilbert/distilgpt2 --prompt "The capital of Australia is" --candidates Sydney Canberra

It prints a summary, and writes inspect.json and index.html to RUN/inspect/.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from zoology_bench.cli.options import add_new_places
from zoology_bench.errors import at_least, require

if TYPE_CHECKING:
    from zoology_bench.inspection.findings import Findings
    from zoology_bench.report.charts import Chart

FOLDER = "inspect"
MAX_CANDIDATES = 100
PAGE_ONLY = ("layer_votes", "rows", "distance")
MAX_LINES = 24  # a longer table is left to the page, except a sweep's


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "target", metavar="RUN", help="a run's folder, a sweep's, or a model's folder or Hub name"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="where to write instead")
    add_new_places(parser)
    runs = parser.add_argument_group("runs")
    runs.add_argument(
        "--rows", type=int, help="how many validation rows; by default, what is quick"
    )
    runs.add_argument("--part", help="only the answers in one part, such as context/contradicts")
    runs.add_argument("--row", type=int, help="the example to show; by default, an error")
    runs.add_argument("--position", type=int, help="which answer of that row; both count from 1")
    models = parser.add_argument_group("pretrained models")
    models.add_argument("--prompt", help="the text to read")
    models.add_argument(
        "--candidates", nargs="+", metavar="WORD", help="words that may follow; +ing has no space"
    )
    models.add_argument("--top", type=int, help="how many of the likeliest tokens (5)")


def run(args: Namespace) -> int:
    counts = {f"--{key}": getattr(args, key) for key in ("rows", "row", "position", "top")}
    at_least(1, **{key: count for key, count in counts.items() if count is not None})
    require(args.position is None or args.row is not None, "--position needs --row.")
    from zoology_bench.inspection.output import write_findings
    from zoology_bench.terminal import console
    from zoology_bench.training.machine import tune_process

    tune_process()
    found, chart, out = _runs(args) if args.prompt is None else _pretrained(args)
    page = write_findings(found, args.out or out, chart)
    _summarise(found)
    console.print(f"\nPage: {page}")
    return 0


def _refuse(args: Namespace, options: str, why: str) -> None:
    for option in options.split():
        require(getattr(args, option) is None, f"--{option} {why}.")


def _runs(args: Namespace) -> tuple[Findings, Chart | None, Path]:
    from zoology_bench.evaluation.hub import CONFIG
    from zoology_bench.evaluation.moved import Moved
    from zoology_bench.evaluation.trained import load_trained
    from zoology_bench.inspection.run import inspect_run
    from zoology_bench.inspection.sweep import inspect_sweep
    from zoology_bench.records.folder import RunFolder, ended_runs

    path, scope = Path(args.target).expanduser(), {"rows": args.rows, "part": args.part}
    _refuse(args, "candidates top", "needs a pretrained model and --prompt")
    require(path.is_dir(), f"{path} is not a folder. A pretrained model needs --prompt.")
    require(not (path / CONFIG).is_file(), f"{path} is a pretrained model: give it a --prompt.")
    moved = Moved(args.config_dir, args.data)
    if not ended_runs(path):
        trained = load_trained(RunFolder(path), moved)
        return (
            inspect_run(trained, row=args.row, position=args.position, **scope),
            None,
            path / FOLDER,
        )
    _refuse(args, "row", f"needs one run, and {path} is a sweep")
    found, chart = inspect_sweep(path, moved=moved, **scope)
    return found, chart, path / FOLDER


def _pretrained(args: Namespace) -> tuple[Findings, None, Path]:
    from zoology_bench.evaluation.hub import load_pretrained, quiet
    from zoology_bench.inspection.prompt import inspect_prompt
    from zoology_bench.records.fingerprint import digest
    from zoology_bench.records.folder import RunFolder

    path, words, top = Path(args.target).expanduser(), args.candidates or [], args.top or 5
    require(
        not RunFolder(path).config.exists(),
        f"--prompt is for a pretrained model, and {path} is a run.",
    )
    _refuse(args, "rows row part", "is for runs, and does not go with --prompt")
    if len(words) > 1:
        _refuse(args, "top", "does not go with several --candidates")
    require(max(len(words), top) <= MAX_CANDIDATES, f"At most {MAX_CANDIDATES} candidates fit.")
    require(bool(args.prompt), "The prompt is empty.")
    text = "".join([args.prompt, *words])
    require(text.encode(errors="ignore").decode() == text, "The text is not valid UTF-8.")
    model, tokenizer = load_pretrained(args.target, attn_implementation="eager")
    with quiet():
        found = inspect_prompt(args.target, model, tokenizer, args.prompt, words, top)
    name = f"{path.resolve().name}-{digest([args.target, args.prompt, words, top])}"
    return found, None, Path("runs", FOLDER, name)


def _summarise(found: Findings) -> None:
    from zoology_bench.inspection.captions import TABLES, as_words
    from zoology_bench.inspection.findings import printable
    from zoology_bench.inspection.heads import notable
    from zoology_bench.terminal import console, print_facts, print_table

    print_facts(found.facts)
    for example in found.examples[:1]:
        console.print(f"\n{example['title']}", style="bold")
        console.print(example["text"])
        print_table(*as_words(example["candidates"]))
    for name, (title, _) in TABLES.items():
        rows = found.tables.get(name, [])
        if name == "heads" and len(rows) > MAX_LINES:
            title, rows = f"Notable heads, of {len(rows)}", notable(rows)
        if rows and name not in PAGE_ONLY and (len(rows) <= MAX_LINES or name.startswith("cell")):
            print_table(*as_words(rows), title=title)
    for title, lines in {"Notes": found.notes, "Left out": found.left_out}.items():
        if lines:
            console.print(f"\n{title}", style="bold")
            console.print("\n".join(f"  {printable(line)}" for line in lines))
