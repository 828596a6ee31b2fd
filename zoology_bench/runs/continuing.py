"""`init_from=RUN`: a run that starts from another's weights, and by default from its settings."""

from pathlib import Path

from zoology_bench.config.nested import Config, without
from zoology_bench.config.overrides import DELETE
from zoology_bench.records.aggregate import SIZE_KEYS, identity
from zoology_bench.records.fingerprint import digest
from zoology_bench.records.folder import RunFolder
from zoology_bench.records.record import BUILT, CONTINUES, Record
from zoology_bench.tasks.streams import stream
from zoology_bench.training.curriculum import BEGINNING, Entry


def parent_of(settings: Config) -> RunFolder | None:
    """The run that `init_from` names, if any."""
    named = settings.get("init_from")
    if named is None or named is DELETE:
        return None
    path = Path(str(named)).expanduser().resolve()
    return RunFolder(path.parent if path.is_file() else path)


def inherited(point: Config) -> Config:
    """The parent's settings, which stand in for the defaults. A file that is picked wins."""
    if (parent := parent_of(point)) is None or point.get("experiment"):
        return {}
    config, record = parent.read_config(), parent.finished_result()
    config["model"]["param_budget"] = None  # its width has been chosen
    config["train"]["lr"] = record.lr  # and so has its rate
    for key in ("tune_rates", "batch_tokens"):  # it had no use for them, and this run may have
        if config["train"][key] is None:
            del config["train"][key]
    parts = {key: config[key] for key in ("model", "task", "train", "trainer", "seed", "backend")}
    return without(parts, *({"model", "task"} & point.keys()))


def starting_point(config: Config) -> tuple[int, Entry]:
    """The seed of the run's batches, and its first stage.

    A run that continues gets batches that its parent never had. On the same task, it goes on
    from the stage that its parent had reached.
    """
    if (parent := parent_of(config)) is None:
        return config["seed"], BEGINNING
    record = parent.finished_result()
    seed = int(stream("continue", _steps_in_all(record), config["seed"]).integers(2**62))
    if not record.stages or parent.read_config()["task"] != config["task"]:
        return seed, BEGINNING
    return seed, Entry(record.stages[-1]["stage"] - 1, 0, earned=record.outcome != "stalled")


def add_parent(record: Record, config: Config) -> None:
    """Runs pool only if their parents would: those differed in nothing but the seed."""
    if parent := parent_of(config):
        earlier = parent.finished_result()
        record.init_from, record.earlier_steps = parent.path.name, _steps_in_all(earlier)
        settings = [item for item in identity(earlier) if item[0] not in (*SIZE_KEYS, BUILT)]
        budget = f"{earlier['train.steps']} steps of {earlier.task}"
        record.add({CONTINUES: f"{budget} [{digest([settings, earlier.lr])[:6]}]"})


def _steps_in_all(record: Record) -> int:
    return record.earlier_steps + (record.steps or 0)
