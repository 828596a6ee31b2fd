"""A run's folder. result.json is written last, so a folder without it is an unfinished run."""

import csv
import io
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path

import yaml
from filelock import BaseFileLock, FileLock, Timeout

from zoology_bench.config.nested import Config
from zoology_bench.config.upgrades import upgrade_config
from zoology_bench.errors import InputError, require
from zoology_bench.files import atomic
from zoology_bench.records.record import DamagedRecord, Record, parse_record

AGAIN = "Delete the run's folder, and train it again."


class RunFolder:
    """The paths of a run's files, and how to read and write them. See docs/training.md."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.label, _, self.fingerprint = path.name.rpartition("-")  # model-task, and the hash
        self.config = path / "config.yaml"
        self.code = path / "code.json"
        self.metrics = path / "metrics.csv"
        self.checkpoint = path / "checkpoint.pt"
        self.resume = path / "resume.pt"
        self.owners = path / "claim.json"
        self.log = path / "train.log"
        self.result = path / "result.json"
        self.evaluations = path / "evaluations"

    def is_run(self) -> bool:
        """It has a result, or was planned to get one."""
        return self.result.is_file() or (self.path.name.count("-") >= 2 and self.config.is_file())

    def lock(self, timeout: float = -1) -> BaseFileLock:
        """Held by whoever writes the run. The system frees it when that process dies."""
        return FileLock(self.path / ".lock", timeout, fallback_to_soft=False)

    def is_busy(self) -> bool:
        """Some process is training it now."""
        try:
            with self.lock(0) if self.log.exists() and not self.result.exists() else nullcontext():
                return False
        except Timeout:
            return True

    def tidy(self) -> None:
        """Removes what only an unfinished run needs, and what a kill left half written."""
        if self.kept_result():
            for path in (self.resume, self.owners, *self.path.glob(".*.*.[0-9]*")):
                path.unlink(missing_ok=True)

    def read_config(self) -> Config:
        """The canonical config, with any settings that later releases added."""
        try:
            config = yaml.load(self.config.read_bytes(), yaml.CSafeLoader)
        except (OSError, yaml.YAMLError) as error:
            message = f"{self.path} is not a run: it has no readable config.yaml."
            raise InputError(message) from error
        whole = isinstance(config, dict) and "config_dirs" in config
        whole = whole and all(isinstance(config.get(k), dict) for k in ("model", "task", "train"))
        require(whole, f"{self.config} is damaged. {AGAIN}")
        return upgrade_config(config)

    def write_config(self, config: Config) -> None:
        """This is all that a worker is told of the run."""
        with atomic(self.config) as file:
            yaml.safe_dump(config, file, sort_keys=False, allow_unicode=True, encoding="utf-8")

    def read_curve(self) -> dict[str, list[float]]:
        """The columns of metrics.csv."""
        with self.metrics.open(newline="", encoding="utf-8") as file:
            columns = zip(*csv.reader(file), strict=True)
            return {name: [*map(float, values)] for name, *values in columns}

    def write_curve(self, rows: Sequence[Mapping[str, float]]) -> None:
        """Replaces metrics.csv."""
        writer = csv.DictWriter(text := io.StringIO(), [*rows[0]], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        with atomic(self.metrics) as file:
            file.write(text.getvalue().encode())

    def read_result(self) -> Record:
        """Raises an error if there is none, or a damaged one."""
        return parse_record(self.result.read_bytes())

    def kept_result(self) -> Record | None:
        """The result, unless the run is still to do: unfinished, failed or damaged."""
        try:
            record = self.read_result()
        except FileNotFoundError, NotADirectoryError, DamagedRecord:
            return None
        return None if record.status == "failed" else record

    def finished_result(self) -> Record:
        """The result of a run that has left trained weights."""
        record = self.kept_result()
        if record is None or record.status != "finished":
            why = "it is unfinished, diverged or damaged"
            raise InputError(f"{self.path} has no trained model: {why}.")
        return record


def walk(root: Path) -> Iterator[RunFolder]:
    """Every folder at or under `root`, in order, but for those inside a run's."""
    require(root.is_dir(), f"{root} is not a folder.")
    for path, children, _ in os.walk(root):
        yield (folder := RunFolder(Path(path)))
        children[:] = [] if folder.is_run() else sorted(children)


def ended_runs(sweep: Path) -> list[RunFolder]:
    """The runs directly in that folder that have a result."""
    return [RunFolder(path.parent) for path in sorted(sweep.glob("*/result.json"))]
