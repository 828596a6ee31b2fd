"""Test a model as every training run does first: shape, causality, batch independence, gradients.

check model=hyena
check --config-dir . model=mine task.seq_len=256
"""

from argparse import ArgumentParser, Namespace

from zoology_bench.cli.options import add_config_dir, add_settings
from zoology_bench.errors import require


def arguments(parser: ArgumentParser) -> None:
    add_settings(parser)
    add_config_dir(parser)


def run(args: Namespace) -> int:
    from zoology_bench.config.request import Request
    from zoology_bench.records.summary import model_facts, size_facts
    from zoology_bench.runs.plan import plan
    from zoology_bench.terminal import print_facts

    request = Request(args.settings, args.config_dir)
    require(not request.sets_launcher, "hydra.* settings are for a sweep's workers.")
    for planned in plan(request.composer, request.points()):
        outline = planned.checked.outline
        causality = "causality, " if outline.causal else ""
        passed = f"shape, {causality}batch independence, finite gradients\n"
        print_facts(model_facts(outline) | size_facts(outline) | {"passed": passed})
    return 0
