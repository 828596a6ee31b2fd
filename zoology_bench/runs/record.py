"""A run's folder. result.json is written last, so a folder without it is an unfinished run."""

import csv
import io
import json
import math
import os
import secrets
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import yaml
from filelock import BaseFileLock, FileLock, Timeout
from pydantic import TypeAdapter

from zoology_bench.errors import InputError, require

FORMAT = 2
STATUSES = ("finished", "diverged", "failed")
NESTED = (
    "slices",
    "stages",
    "tuning",
    "curve",
    "evaluations",
)  # the last two in a report's pack only
OPTIONAL_NUMBERS = (
    *("valid_loss", "test_loss", "state_bytes", "chance", "guessing", "ceiling"),
    *("capacity", "capacity_growth"),
)
# Settings that format 1 did not have, as its runs had them.
ADDED_IN_2 = {"curriculum": "none", "batch_tokens": None, "tune_rates": None}
SLICES = TypeAdapter(dict[str, dict[str, list[float] | list[str]]])
AGAIN = "Delete the run's folder, and train it again."
Record = dict[str, Any]

# The settings that have a short column name in place of their dotted one.
SHORT_NAMES = {
    "model.name": "model",
    "model.family": "family",
    "model.d_model": "d_model",
    "model.causal": "causal",
    "task.name": "task",
    "train.lr": "lr",
}


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def config(self) -> Path:
        return self.path / "config.yaml"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.csv"

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.pt"

    @property
    def resume(self) -> Path:
        return self.path / "resume.pt"

    @property
    def claim(self) -> Path:
        return self.path / "claim.json"

    @property
    def log(self) -> Path:
        return self.path / "train.log"

    @property
    def result(self) -> Path:
        return self.path / "result.json"

    @property
    def evaluations(self) -> Path:
        return self.path / "evaluations"

    def is_run(self, files: Collection[str]) -> bool:
        planned = self.config.name in files and self.path.name.count("-") >= 2
        return planned or self.result.name in files

    def lock(self, timeout: float = -1) -> BaseFileLock:
        """Held by whoever writes the run. The system frees it when that process dies."""
        return FileLock(self.path / ".lock", timeout, fallback_to_soft=False)

    def busy(self) -> bool:
        try:
            with self.lock(0) if self.log.exists() and not self.result.exists() else nullcontext():
                return False
        except Timeout:
            return True

    def tidy(self) -> None:
        """Removes what only an unfinished run needs, and what a kill left half written."""
        if self.kept_result():
            for path in (self.resume, self.claim, *self.path.glob(".*.*.[0-9]*")):
                path.unlink(missing_ok=True)

    def read_config(self) -> dict[str, Any]:
        try:
            config = yaml.load(self.config.read_bytes(), yaml.CSafeLoader)
        except (OSError, yaml.YAMLError) as error:
            raise InputError(
                f"{self.path} is not a run: it has no readable config.yaml."
            ) from error
        whole = isinstance(config, dict) and config.keys() >= {"model", "train", "config_dirs"}
        require(whole and isinstance(config["train"], dict), f"{self.config} is damaged. {AGAIN}")
        train = config["train"]
        return config | {"train": train | {k: v for k, v in ADDED_IN_2.items() if k not in train}}

    def write_config(self, config: dict[str, Any]) -> None:
        with atomic(self.config) as file:
            yaml.safe_dump(config, file, sort_keys=False, allow_unicode=True, encoding="utf-8")

    def read_curve(self) -> dict[str, list[float]]:
        with self.metrics.open(newline="", encoding="utf-8") as file:
            return {
                name: [*map(float, column)] for name, *column in zip(*csv.reader(file), strict=True)
            }

    def write_curve(self, rows: Sequence[Record]) -> None:
        writer = csv.DictWriter(text := io.StringIO(), [*rows[0]], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        with atomic(self.metrics) as file:
            file.write(text.getvalue().encode())

    def read_result(self) -> Record:
        return parse_record(self.result.read_bytes())

    def kept_result(self) -> Record | None:
        """The result, unless the run is still to do: unfinished, failed or damaged."""
        try:
            record = self.read_result()
        except (FileNotFoundError, NotADirectoryError, DamagedRecord):
            return None
        return None if record["status"] == "failed" else record


class DamagedRecord(InputError):
    pass


def parse_record(text: bytes) -> Record:
    try:
        record = json.loads(text)
    except ValueError as error:
        raise DamagedRecord(f"not valid JSON ({error})") from error
    if not isinstance(record, dict) or not isinstance(record.get("format"), int):
        raise DamagedRecord("not a run record")
    require(
        record["format"] <= FORMAT,
        f"The record has format {record['format']} and this release reads up to {FORMAT}. "
        "Upgrade zoology-bench.",
    )
    if record.get("status") not in STATUSES:
        raise DamagedRecord("it has no valid status")
    numbers = ["seed", "d_model"]
    if record["status"] != "failed":  # or it may have failed before its rate was chosen
        numbers += ["lr", "params_total", "params_non_embedding"]
    numbers += ["valid_recall", "test_recall"] if record["status"] == "finished" else []
    on_loss = record["status"] == "finished" and record.get("criterion") == "loss"
    numbers += ["valid_loss", "test_loss"] if on_loss else []
    for key in [*numbers, "model", "task"]:
        if not isinstance(record.get(key), int | float if key in numbers else str):
            raise DamagedRecord(f"it has no valid {key}")
        if key.endswith("recall") and not 0 <= record[key] <= 1:
            raise DamagedRecord(f"its {key} is not between 0 and 1")
    _check_optional(record)
    if record["format"] == 1:
        record |= {f"train.{key}": value for key, value in ADDED_IN_2.items()}
    return record


def _check_optional(record: Record) -> None:
    for key, value in record.items():
        if key not in NESTED and isinstance(value, list | dict):
            raise DamagedRecord(f"its {key} is not a single value")
        if key in OPTIONAL_NUMBERS and not isinstance(value, int | float | None):
            raise DamagedRecord(f"its {key} is not a number")
    try:
        for columns in SLICES.validate_python(record.get("slices", {}), strict=True).values():
            list(zip(*columns.values(), columns["value"], strict=True))
            math.fsum([*columns["recall"], *columns["n"]])
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedRecord("its slices are malformed") from error


def wrong_kinds(counts: Mapping[str, Any]) -> str:
    """`wrong_stale: 3, wrong: 4` -> `75% stale`, largest share first."""
    kinds = {k.removeprefix("wrong_"): n for k, n in counts.items() if k.startswith("wrong_") and n}
    ranked = sorted(kinds, key=lambda kind: -kinds[kind])
    return ", ".join(f"{kinds[k] / counts['wrong']:.0%} {k.replace('_', ' ')}" for k in ranked)


def write_json(path: Path, record: Record) -> None:
    with atomic(path) as file:
        file.write(json.dumps(record, indent=1).encode() + b"\n")


@contextmanager
def atomic(path: Path) -> Iterator[IO[bytes]]:
    """The file appears whole or not at all, whatever stops the writing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.randbits(40)}")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
