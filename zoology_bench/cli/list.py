"""List the models, tasks, experiments and Slurm profiles, a line each."""

from argparse import ArgumentParser, Namespace

from zoology_bench.cli.options import add_config_dir
from zoology_bench.errors import InputError


def arguments(parser: ArgumentParser) -> None:
    add_config_dir(parser)


def run(args: Namespace) -> int:
    from zoology_bench.config.catalog import Catalog
    from zoology_bench.terminal import console

    broken = False
    catalog = Catalog(args.config_dir)
    for group, entries in catalog.groups.items():
        console.print(f"{group}=", style="bold")
        for name, entry in entries.items():
            try:
                catalog.require_no_loop(entry)
                description = entry.description
            except InputError as error:
                description, broken = str(error), True
            console.print(f"  {name:23} {description}".rstrip())
    return 2 * broken
