"""What has changed in the settings since the first release, for reading what it stored."""

from collections.abc import Iterable

from zoology_bench.config.nested import Config, flatten

# Settings that earlier runs did not have, with the values that describe those runs.
ADDED_TO_TRAIN: Config = {
    "curriculum": "none",
    "batch_tokens": None,
    "tune_rates": None,
    "optimizer": {"_target_": "torch.optim.AdamW"},
}
IMPORT_PATHS = ("input_layer", "head")  # the settings of a task that name a module


def current_path(path: str) -> str:
    """Where the class at that import path is now."""
    return path.replace("zoology_bench.ends.", "zoology_bench.task_layers.")


def upgrade_config(config: Config) -> Config:
    """A stored config.yaml, as this release would have written it."""
    task = config["task"] | _moved(config["task"], IMPORT_PATHS)
    return {"init_from": None} | config | {"train": ADDED_TO_TRAIN | config["train"], "task": task}


def upgrade_columns(columns: Config) -> Config:
    """A stored record, likewise."""
    added = flatten(ADDED_TO_TRAIN, "train.")
    if "task.num_pairs" in columns:
        added["load_setting"] = "num_pairs"
    return added | columns | _moved(columns, [f"task.{key}" for key in IMPORT_PATHS])


def _moved(settings: Config, keys: Iterable[str]) -> Config:
    return {key: current_path(settings[key]) for key in keys if isinstance(settings.get(key), str)}
