"""List the models, tasks, experiments and Slurm profiles, a line each."""

from argparse import ArgumentParser, Namespace

from zoology_bench.cli.options import add_config_dir


def arguments(parser: ArgumentParser) -> None:
    add_config_dir(parser)


def run(args: Namespace) -> int:
    from zoology_bench.cli.terminal import console
    from zoology_bench.runs.catalog import Catalog

    for group, entries in Catalog(args.config_dir).groups.items():
        console.print(f"{group}=", style="bold")
        for name, entry in entries.items():
            console.print(f"  {name:23} {entry.description}".rstrip())
    return 0
