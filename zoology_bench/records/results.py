"""Reading every run under a folder."""

import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from zoology_bench.config.nested import without
from zoology_bench.errors import one_line, require
from zoology_bench.records.folder import RunFolder, walk
from zoology_bench.records.record import Record, Scores, flat_settings, parse_record

REPORT, PAGE = "report", "index.html"
PACK = "records.jsonl"  # records, each with its curve and evaluations: what results/ keeps
CLIMB = ("stage", "valid_capacity", "valid_capacity_at_least")
NAMING: tuple[str, ...] = (
    "model",
    "family",
    "d_model",
    "params_total",
    "state_bytes",
    "task",
    "seed",
    "code",
)
NAMING += ("init_from", "earlier_steps")


@dataclass
class Results:
    """What was found under a folder."""

    records: list[Record] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)  # planned, with no result yet
    damaged: list[str] = field(default_factory=list)
    older: list[Record] = field(default_factory=list)  # left out, as there is newer code
    packs: list[Path] = field(default_factory=list)  # those that were read


def load_results(directory: str | Path) -> pd.DataFrame:
    """A row per run, with the columns of result.json. A damaged record is named and skipped."""
    results = read_results(Path(directory).expanduser())
    _warn(results)
    return pd.DataFrame(record.flat() for record in results.records)


def load_curves(directory: str | Path) -> pd.DataFrame:
    """A row per run and validation step, unfinished runs included.

    It has the columns of metrics.csv, the run's `folder` and its settings. `lr` is the rate at
    that step, and `train.lr` the setting.
    """
    results, rows = read_results(Path(directory).expanduser()), []
    ended = {record.folder: record for record in results.records}
    for path in (*ended, *results.missing):
        folder = RunFolder(Path(path))
        with _naming(folder.metrics, results):
            run = dict(ended.get(path) or flat_settings(folder.read_config()))
            curve = folder.read_curve() if folder.metrics.is_file() else run.get("curve", {})
            named = {key: value for key, value in run.items() if "." in key or key in NAMING}
            named |= {"folder": path, "train.lr": run["lr"]}
            for values in zip(*curve.values(), strict=True):
                point = dict(zip(curve, values, strict=True))
                rows.append(point | {"step": int(point["step"])} | named)
    _warn(results)
    return pd.DataFrame(rows)


def read_results(root: Path) -> Results:
    """Runs' folders and packs, at any depth."""
    results = Results()
    for folder in walk(root):
        if folder.result.is_file():
            _read_run(folder, results)
        elif folder.is_run():
            results.missing.append(str(folder.path))
        # A report's own pack repeats its runs, and outlives those that are deleted.
        elif (folder.path / PACK).is_file() and not (folder.path / PAGE).is_file():
            _read_pack(folder.path / PACK, results)
    if (root / PACK).is_file() and not (results.records or results.packs):
        _read_pack(root / PACK, results)
    return results


def pack(records: list[Record]) -> str:
    """Without the folders, which mean nothing on another machine."""
    rows = (without(record.flat(), "folder") for record in records)
    return "".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows)


def _read_run(folder: RunFolder, results: Results) -> None:
    with _naming(folder.result, results):
        record = folder.read_result()
        record.folder, record.evaluations = str(folder.path), []
        results.records.append(record)
        if folder.metrics.exists():
            with _naming(folder.metrics, results):
                curve = folder.read_curve()
                names = ["valid_recall", *(name for name in curve if "/" in name or name in CLIMB)]
                names += ["valid_loss"] if record.criterion == "loss" else []
                recalls = {name: [round(value, 4) for value in curve[name]] for name in names}
                record.curve = {"step": [*map(int, curve["step"])], **recalls}
        for path in sorted(folder.evaluations.glob("*.json")):
            with _naming(path, results):
                evaluation = Scores.model_validate(json.loads(path.read_bytes()))
                require(evaluation.test_recall is not None, "it has no valid test_recall")
                record.evaluations.append(evaluation)


def _read_pack(path: Path, results: Results) -> None:
    results.packs.append(path)
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        if line.strip():
            with _naming(f"{path}, line {number}", results):
                results.records.append(record := parse_record(line))
                record.folder = f"{path}:{number}"


def _warn(results: Results) -> None:
    for problem in dict.fromkeys(results.damaged):
        warnings.warn(f"Skipped {problem}", stacklevel=3)


@contextmanager
def _naming(source: object, results: Results) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError) as error:
        results.damaged.append(f"{source}: {one_line(error)}")
