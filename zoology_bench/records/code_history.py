"""code.json: which code a run was made with, and when a command last asked for that run."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from time import time
from typing import Any

from zoology_bench.files import write_json
from zoology_bench.records.aggregate import task_settings
from zoology_bench.records.folder import RunFolder
from zoology_bench.records.record import Record

Parts = Mapping[str, str]


def note_code(folder: RunFolder, parts: Parts) -> None:
    """Also for a run that is reused: code that the user went back to is the newest again."""
    with suppress(PermissionError):  # somebody else's runs can still be reused
        write_json(folder.code, {"asked_at": time(), "parts": parts})


def changed_parts(earlier: RunFolder, now: Parts) -> list[str]:
    """Which definitions, modules and libraries differ; the user's first."""
    then = _read(earlier).get("parts", now)
    changed = [part for part in {*then, *now} if then.get(part) != now.get(part)]
    return sorted(changed, key=lambda part: (part.startswith("zoology_bench."), part))


def asked_at(folder: RunFolder) -> float:
    """In seconds. A line of a pack has no time, so the later ones count as the newer."""
    if not folder.result.is_file():
        return 0.0
    return float(_read(folder).get("asked_at") or folder.result.stat().st_mtime)


def newest_code(records: Iterable[Record]) -> tuple[list[Record], list[Record]]:
    """The runs of each model's newest code on each task, and the runs of its older code."""
    records = list(records)
    ended = sorted(
        (r for r in records if r.status != "failed"),
        key=lambda record: asked_at(RunFolder(Path(record.folder))),
    )
    # The model's own code must be the newest on that task; the task's, on those very settings.
    of_model = {_classes(record): record.model_code for record in ended}
    of_all = {(_classes(record), task_settings(record)): record.code for record in ended}
    kept, older = list[Record](), list[Record]()
    for record in records:
        classes = _classes(record)
        newest = of_model.get(classes), of_all.get((classes, task_settings(record)))
        is_kept = record.status == "failed" or (record.model_code, record.code) == newest
        (kept if is_kept else older).append(record)
    return kept, older


def _classes(record: Record) -> tuple[object, ...]:
    """Runs that differ in these reach different code without anything having been edited."""
    named = (value for key, value in record.settings.items() if "_target_" in f"{key}{value}")
    return record.model, record.task, frozenset(named)


def _read(folder: RunFolder) -> dict[str, Any]:
    try:
        return dict(json.loads(folder.code.read_bytes()))
    except OSError, ValueError, TypeError:  # the first release wrote none
        return {}
