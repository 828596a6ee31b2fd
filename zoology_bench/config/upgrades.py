"""What has changed in the settings since the first release, for reading what it stored."""

import re
from collections.abc import Iterable

from zoology_bench.config.nested import Config, flatten
from zoology_bench.training.outcome import SOLVED

# Settings that earlier runs did not have, with the values that describe those runs.
ADDED_TO_TRAIN: Config = {
    "curriculum": "none",
    "batch_tokens": None,
    "tune_rates": None,
    "optimizer": {"_target_": "torch.optim.AdamW"},
}
READ_FILES: dict[str, Config] = {
    "zoology_bench.tasks.Text": {"near_copies": "keep"},
    "zoology_bench.tasks.Dataset": {"aligned": True},
}
IMPORT_PATHS = ("input_layer", "head")  # the settings of a task that name a module


def current_path(path: str) -> str:
    """Where the class at that import path is now."""
    return path.replace("zoology_bench.ends.", "zoology_bench.task_layers.")


def family_name(written: str) -> str:
    """`State space` is `state_space`."""
    return re.sub(r"[\s-]+", "_", written.strip().lower())


def earlier_readings(task: Config) -> list[Config]:
    """The task's settings, and then the others by which the first release may have read its files.

    It guessed the splits. The hash of the data in a record shows which guess it made.
    """
    if "splits" in task or task["_target_"] not in READ_FILES:
        return [task]
    lenient = READ_FILES[task["_target_"]]
    ways = ({"splits": way} for way in ("by_name", "named_only", "pooled"))
    task = task | {key: value for key, value in lenient.items() if task.get(key) is None}
    return [task | way for way in ways]


def upgrade_config(config: Config) -> Config:
    """A stored config.yaml, as this release would have written it."""
    task = config["task"] | _moved(config["task"], IMPORT_PATHS)
    return (
        {"init_from": None, "built": None}
        | config
        | {"train": ADDED_TO_TRAIN | config["train"], "task": task}
    )


def upgrade_columns(columns: Config) -> Config:
    """A stored record, likewise."""
    added = flatten(ADDED_TO_TRAIN, "train.")
    if "task.num_pairs" in columns:
        added["load_setting"] = "num_pairs"
    columns = added | columns | _moved(columns, [f"task.{key}" for key in IMPORT_PATHS])
    if isinstance(family := columns.get("family"), str):
        columns["family"] = family_name(family)
    recall = columns.get("valid_recall")
    is_low = (
        isinstance(recall, float) and recall < SOLVED and columns.get("criterion") != "capacity"
    )
    if is_low and columns.get("outcome") == "solved":  # any train.stop_at once counted as that
        columns["outcome"] = "stopped"
    return columns


def _moved(settings: Config, keys: Iterable[str]) -> Config:
    return {key: current_path(settings[key]) for key in keys if isinstance(settings.get(key), str)}
