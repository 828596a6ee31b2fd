"""A run's record, result.json: flat columns, so that a folder of runs reads as one table."""

import json
import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, NotRequired, Self, TypedDict

from annotated_types import Ge, Le
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from zoology_bench.config.nested import Config, flatten
from zoology_bench.config.upgrades import upgrade_columns
from zoology_bench.errors import InputError, require
from zoology_bench.tasks.base import SplitSource

FORMAT = 2
Share = Annotated[float, Ge(0), Le(1)]
Value = bool | int | float | str | None
# The settings that have a short column name in place of their dotted one.
SHORT_NAMES = {
    "model.name": "model",
    "model.family": "family",
    "model.d_model": "d_model",
    "model.causal": "causal",
    "task.name": "task",
    "train.lr": "lr",
}
BUILT = "built.hash"  # a setting of a run with a user's code: see records/as_built.py
CONTINUES = "train.continues"  # a setting of a run with `init_from`: how its weights were trained


class StageBegun(TypedDict):
    """A stage that was trained on. It was `earned` unless a deadline brought it."""

    stage: int
    name: str
    step: int
    earned: bool


class RateTried(TypedDict):
    """How far tuning took one learning rate."""

    lr: float
    steps: int
    stage: int | None
    diverged: bool
    valid_recall: NotRequired[float]
    valid_loss: NotRequired[float]


class Columns(BaseModel, Mapping[str, Any]):
    """Typed columns, which read as attributes; and all columns, by name, as in a dict.

    The columns without a field are the settings, under their dotted names, and those whose
    names depend on the task or the machine: its statistics, `wrong_*` and `*_version`.
    """

    model_config = ConfigDict(extra="allow", strict=True)
    __pydantic_extra__: dict[str, Value] = Field(init=False)

    @property
    def settings(self) -> dict[str, Value]:
        """Every setting that has no column of a shorter name."""
        return {key: value for key, value in self.__pydantic_extra__.items() if "." in key}

    def add(self, columns: Mapping[str, Any]) -> None:
        """Sets columns whose names are known only now."""
        for name, value in columns.items():
            setattr(self, name, value)

    def flat(self) -> dict[str, Any]:
        """As it is stored."""
        return self.model_dump(exclude_unset=True)

    def __getitem__(self, name: str) -> Any:
        return (self.__dict__ if name in self.__dict__ else self.__pydantic_extra__)[name]

    def __iter__(self) -> Iterator[str]:  # type: ignore[override]
        fields = (name for name in self.__dict__ if name in self.model_fields_set)
        return iter([*fields, *self.__pydantic_extra__])

    def __len__(self) -> int:
        return sum(1 for _ in self)


class Scores(Columns):
    """A model's scores on one task. docs/training.md says what each column means."""

    format: int = FORMAT
    test_recall: Share | None = None
    test_loss: float | None = None
    test_class_recall: float | None = None
    test_loss_hits: float | None = None
    test_loss_rest: float | None = None
    hit_share: float | None = None
    capacity: float | None = None
    capacity_at_least: bool | None = None
    answers: int | None = None
    wrong: int | None = None
    chance: float | None = None
    guessing: float | None = None
    ceiling: float | None = None
    criterion: str = "recall"
    load_setting: str | None = None
    state_bytes: int | None = None
    splits: dict[str, SplitSource] = Field(default_factory=dict)  # of a task that reads files
    # By slice: its values, each with its recall, loss and count.
    slices: dict[str, dict[str, list[Any]]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _has_whole_slices(self) -> Self:
        for columns in self.slices.values():
            try:
                list(zip(*columns.values(), columns["value"], strict=True))
                math.fsum([*columns["recall"], *columns["n"]])
            except (ValueError, KeyError, TypeError) as error:
                raise ValueError("its slices are malformed") from error
        return self


class Record(Scores):
    """One run. Only a finished one has scores."""

    status: Literal["finished", "diverged", "failed"]
    outcome: str | None = None
    error: str | None = None
    model: str
    family: str | None = None
    d_model: int
    causal: bool = True
    layers: str | None = None
    params_total: int = 0
    params_non_embedding: int = 0
    task: str
    lr: float | None = None
    seed: int
    sweep: str | None = None
    train_recall: Share | None = None  # on rows of a fixed training set
    valid_recall: Share | None = None
    valid_loss: float | None = None
    capacity_growth: float | None = None
    test_overlap: float | None = None
    unseen_facts: float | None = None
    trained_on: str | None = None
    steps: int | None = None
    cut_short: bool = False  # by a callback or by trainer.max_time, and so without a cooldown
    init_from: str | None = None  # the name of the run that this one continues
    earlier_steps: int = 0  # those of that run, and of any before it
    stages: list[StageBegun] = Field(default_factory=list)
    stages_offered: int | None = None
    tuning: list[RateTried] = Field(default_factory=list)
    tuning_cost: float | None = None
    wall_seconds: float | None = None
    device: str | None = None
    backend: str | None = None
    threads: int | None = None
    version: str | None = None
    fingerprint: str | None = None
    code: str | None = None
    model_code: str | None = None
    # Not in result.json: added from the rest of the run's folder when a sweep is read.
    folder: str = ""
    curve: dict[str, list[int] | list[float]] = Field(default_factory=dict)
    evaluations: list[Scores] = Field(default_factory=list)


class DamagedRecord(InputError):
    """A result.json that cannot be trusted. Its run counts as still to do."""


def flat_settings(config: Config) -> Config:
    """A config's columns in its run's record."""
    flat = flatten({key: config[key] for key in ("model", "task", "train", "trainer")})
    short = {short: flat.pop(key) for key, short in SHORT_NAMES.items()}
    flat |= {BUILT: config["built"]} if config.get("built") else {}
    return short | flat | {"seed": config["seed"], "sweep": config["sweep"]}


def parse_record(text: bytes) -> Record:
    """Reads a record of any format up to this release's."""
    try:
        columns = json.loads(text)
    except ValueError as error:
        raise DamagedRecord(f"not valid JSON ({error})") from error
    if not isinstance(columns, dict) or not isinstance(columns.get("format"), int):
        raise DamagedRecord("not a run record")
    require(
        columns["format"] <= FORMAT,
        f"The record has format {columns['format']} and this release reads up to {FORMAT}. "
        "Upgrade zoology-bench.",
    )
    try:
        record = Record.model_validate(upgrade_columns(columns))
    except ValidationError as error:
        place, problem = error.errors()[0]["loc"], error.errors()[0]["msg"]
        raise DamagedRecord(f"it has no valid {place[0]}" if place else problem) from error
    for name in _needed(record):
        if columns.get(name) is None:
            raise DamagedRecord(f"it has no valid {name}")
    return record


def _needed(record: Record) -> Iterator[str]:
    if record.status != "failed":  # or it may have failed before its rate was chosen
        yield from ("lr", "params_total", "params_non_embedding")
    if record.status == "finished":
        yield from ("valid_recall", "test_recall")
        if record.criterion == "loss":
            yield from ("valid_loss", "test_loss")
