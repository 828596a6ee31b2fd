"""Print a few test rows of a task, with keys, values, queries and targets marked.

show task=mqar
show task=multi_hop task.vocab_size=32 task.seq_len=24 --rows 5
"""

from argparse import ArgumentParser, Namespace

from zoology_bench.cli.options import add_config_dir, add_settings
from zoology_bench.errors import require

MAX_ROWS = 100


def arguments(parser: ArgumentParser) -> None:
    add_settings(parser)
    add_config_dir(parser)
    parser.add_argument("--rows", type=int, default=2, help="how many")


def run(args: Namespace) -> int:
    require(1 <= args.rows <= MAX_ROWS, f"--rows must be from 1 to {MAX_ROWS}.")
    from zoology_bench.checks.task import glance
    from zoology_bench.cli.samples import legend, print_row
    from zoology_bench.cli.task_words import task_from_words
    from zoology_bench.records.columns import add_task
    from zoology_bench.records.record import Scores
    from zoology_bench.records.summary import levels, split_facts, task_facts, text_facts
    from zoology_bench.terminal import print_facts

    config, task = task_from_words(args)
    examples = glance(task, args.rows)
    add_task(described := Scores(), task)
    facts = {"about": config["description"], "levels": levels(described)}
    facts |= split_facts(described) | text_facts(described) | {"marks": legend(task, examples)}
    print_facts(task_facts(config["task"]) | {name: text for name, text in facts.items() if text})
    for row in range(min(args.rows, len(examples.inputs))):
        print_row(task, examples, row)
    return 0
