"""The task of a command that trains nothing."""

from argparse import Namespace

from zoology_bench.checks.task import check_task
from zoology_bench.config.build import build_task
from zoology_bench.config.catalog import Catalog
from zoology_bench.config.compose import Composer
from zoology_bench.config.nested import Config
from zoology_bench.config.overrides import parse
from zoology_bench.config.schema import canonical_task
from zoology_bench.errors import require, unknown
from zoology_bench.tasks.base import Task


def task_from_words(args: Namespace, *other_keys: str) -> tuple[Config, Task]:
    """The composed config and the checked task. Of other settings, only those named may be set."""
    composer = Composer(Catalog(args.config_dir))
    given = parse(args.settings, composer.catalog)
    for key, values in given.items():
        if key.split(".")[0] != "task" and key not in other_keys:
            raise unknown("setting", key, ["task", "task.*", *other_keys])
        require(len(values) == 1, f"{key} has several values. Give one.")
    settings = {key: value for key, (value,) in given.items()}
    config = composer.config(settings)
    config["task"] = canonical_task(config["task"])
    config["description"] = composer.catalog.entry("task", settings.get("task", "mqar")).description
    task = build_task(config["task"])
    check_task(task)
    return config, task
