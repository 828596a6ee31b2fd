"""Reading every run under a folder."""

import json
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from zoology_bench.errors import one_line, require
from zoology_bench.runs.record import Record, RunFolder, parse_record

REPORT, PAGE = "report", "index.html"
PACK = "records.jsonl"  # records, each with its curve and evaluations: what results/ keeps
CLIMB = ("stage", "valid_capacity", "valid_capacity_at_least")


@dataclass
class Results:
    records: list[Record] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)  # planned, with no result yet
    damaged: list[str] = field(default_factory=list)
    packs: list[Path] = field(default_factory=list)  # those that were read


def load_results(directory: str | Path) -> pd.DataFrame:
    """A row per run, with the columns of result.json. A damaged record is named and skipped."""
    results = read_results(Path(directory).expanduser())
    for problem in results.damaged:
        warnings.warn(f"Skipped {problem}", stacklevel=2)
    return pd.DataFrame(results.records)


def read_results(root: Path) -> Results:
    require(root.is_dir(), f"{root} is not a folder.")
    results = Results()
    copies = []  # a report's own pack repeats its runs, and outlives those that are deleted
    for path, children, files in os.walk(root):
        folder = RunFolder(Path(path))
        if folder.result.name in files:
            _read_run(folder, results)
        elif folder.is_run(files):
            results.missing.append(path)
        else:
            if PACK in files and PAGE in files:
                copies.append(folder.path / PACK)
            elif PACK in files:
                _read_pack(folder.path / PACK, results)
            children.sort()
            continue
        children.clear()
    if root / PACK in copies and not results.records:
        _read_pack(root / PACK, results)
    return results


def pack(records: list[Record]) -> str:
    """Without the folders, which mean nothing on another machine."""
    rows = ({key: value for key, value in r.items() if key != "folder"} for r in records)
    return "".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows)


def _read_run(folder: RunFolder, results: Results) -> None:
    with _naming(folder.result, results):
        record: Record = folder.read_result() | {"folder": str(folder.path), "evaluations": []}
        results.records.append(record)
        if folder.metrics.exists():
            with _naming(folder.metrics, results):
                curve = folder.read_curve()
                names = ["valid_recall", *(name for name in curve if "/" in name or name in CLIMB)]
                names += ["valid_loss"] if record.get("criterion") == "loss" else []
                recalls = {name: [round(value, 4) for value in curve[name]] for name in names}
                record["curve"] = {"step": [*map(int, curve["step"])]} | recalls
        for path in sorted(folder.evaluations.glob("*.json")):
            with _naming(path, results):
                evaluation = json.loads(path.read_bytes())
                require(0 <= evaluation["test_recall"] <= 1, "it has no valid test_recall")
                record["evaluations"].append(evaluation)


def _read_pack(path: Path, results: Results) -> None:
    results.packs.append(path)
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        if line.strip():
            with _naming(f"{path}, line {number}", results):
                results.records.append(parse_record(line) | {"folder": f"{path}:{number}"})


@contextmanager
def _naming(source: object, results: Results) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError) as error:
        results.damaged.append(f"{source}: {one_line(error)}")
