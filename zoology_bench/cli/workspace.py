"""Create a W&B workspace with the usual panels: recall against size, and the learning curves."""

from argparse import ArgumentParser, Namespace

from zoology_bench.errors import InputError, one_line


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--entity", help="by default, your own")
    parser.add_argument("--project", default="zoology-bench")


def run(args: Namespace) -> int:
    from zoology_bench.report.wandb import workspace
    from zoology_bench.runs.wandb import import_wandb, require_login

    require_login()
    try:
        entity = args.entity or import_wandb().Api().default_entity
        print(workspace(entity, args.project).save().url)
    except Exception as error:
        raise InputError(f"W&B did not save the workspace ({one_line(error)}).") from error
    return 0
