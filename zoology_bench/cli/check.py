"""Test a model as every training run does first: shape, causality, batch independence, gradients.

check model=hyena
check --config-dir . model=mine task.seq_len=256
"""

from argparse import ArgumentParser, Namespace

from zoology_bench.cli.options import add_config_dir, add_settings


def arguments(parser: ArgumentParser) -> None:
    add_settings(parser)
    add_config_dir(parser)


def run(args: Namespace) -> int:
    from zoology_bench.cli.terminal import model_facts, print_facts, size_facts
    from zoology_bench.runs.catalog import Catalog
    from zoology_bench.runs.compose import Composer
    from zoology_bench.runs.overrides import parse
    from zoology_bench.runs.plan import grid_points, plan

    composer = Composer(Catalog(args.config_dir))
    points = grid_points(composer, parse(args.settings, composer.catalog).values)
    for checked in plan(composer, points):
        causality = "causality, " if checked.config["model"]["causal"] else ""
        passed = f"shape, {causality}batch independence, finite gradients\n"
        facts = model_facts(checked.config, checked.size) | size_facts(checked.size)
        print_facts(facts | {"passed": passed})
    return 0
