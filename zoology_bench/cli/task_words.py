"""The task of a command that trains nothing."""

from argparse import Namespace

from zoology_bench.errors import require, unknown
from zoology_bench.runs.catalog import Catalog
from zoology_bench.runs.compose import Composer, Config
from zoology_bench.runs.overrides import parse
from zoology_bench.runs.schema import canonical_task
from zoology_bench.runs.tasks import build_task, check_task
from zoology_bench.tasks.base import Task


def task_from_words(args: Namespace, *other_keys: str) -> tuple[Config, Task]:
    composer = Composer(Catalog(args.config_dir))
    given = parse(args.settings, composer.catalog)
    for key, values in (given.values | dict.fromkeys(given.launcher, ())).items():
        if key.split(".")[0] != "task" and key not in other_keys:
            raise unknown("setting", key, ["task", "task.*", *other_keys])
        require(len(values) == 1, f"{key} has several values. Give one.")
    settings = {key: value for key, (value,) in given.values.items()}
    config = composer.config(settings)
    config["task"] = canonical_task(config["task"])
    config["description"] = composer.catalog.entry("task", settings.get("task", "mqar")).description
    task = build_task(config["task"])
    check_task(task)
    return config, task
