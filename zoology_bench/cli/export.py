"""Write a task's train, validation and test splits as a folder that `datasets` loads.

  export task=mqar out=data/mqar
  export task=mad_fuzzy task.seq_len=256 train.examples=1000000 out=data/fuzzy

The rows are train.examples (100,000 if not set), train.valid_examples and train.test_examples.
"""

import signal
from argparse import ArgumentParser, Namespace
from pathlib import Path

from zoology_bench.cli.options import add_config_dir, add_settings
from zoology_bench.errors import require

ROWS = {"train": "examples", "valid": "valid_examples", "test": "test_examples"}
TRAINING_ROWS = 100_000


def arguments(parser: ArgumentParser) -> None:
    add_settings(parser)
    add_config_dir(parser)


def run(args: Namespace) -> int:
    from zoology_bench.cli.task_words import task_from_words
    from zoology_bench.config.signatures import check_settings
    from zoology_bench.records.summary import task_facts
    from zoology_bench.tasks.base import StoredTask
    from zoology_bench.tasks.io.export import export
    from zoology_bench.terminal import print_facts
    from zoology_bench.training.recipe import Recipe

    config, task = task_from_words(args, "out", *(f"train.{key}" for key in ROWS.values()))
    require(bool(config.get("out")), "Say where to write: out=DIR.")
    train, out = (
        check_settings(Recipe, config["train"], "train"),
        Path(str(config["out"])).expanduser(),
    )
    stored = task.sizes if isinstance(task, StoredTask) else {}
    default = stored.get("train", TRAINING_ROWS)
    sizes = {split: train[key] or default for split, key in ROWS.items()}
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)  # to remove the draft
    try:
        written = export(task, config["task"], sizes, out)
    finally:
        signal.signal(signal.SIGTERM, before)
    rows = ", ".join(f"{n:,} {split}" for split, n in written.items())
    print_facts(task_facts(config["task"]) | {"rows": rows, "folder": out})
    return 0
