"""A task's splits as a folder of Parquet files, with a card, that `datasets` loads."""

import shutil
from collections.abc import Iterator, Mapping
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import yaml
from pyarrow.parquet import ParquetWriter, write_table

from zoology_bench.errors import require
from zoology_bench.tasks.base import OPTIONAL_VALUES, StoredTask, Task
from zoology_bench.tasks.examples import IGNORE, Examples
from zoology_bench.tasks.io.sources import CARD
from zoology_bench.tasks.io.splits import SPLITS
from zoology_bench.tasks.io.storage import CARD_FORMAT, CARD_KEY
from zoology_bench.tasks.streams import stream

BLOCK_TOKENS = 2**23  # drawn at a time; a split within this is the very one that runs use
GROUP_TOKENS = 2**20  # written at a time

TEXT = """
# {name}

A task from zoology-bench. `targets[t]` is the right output on reading `input_ids[t]`, and
{ignore} where nothing is scored. **The targets are already aligned: do not shift them.**

```yaml
{settings}```
"""


def export(
    task: Task, settings: dict[str, Any], rows: Mapping[str, int], out: Path
) -> dict[str, int]:
    """The folder appears whole or not at all. Returns the number of rows in each split."""
    empty = not out.exists() or (out.is_dir() and not any(out.iterdir()))
    require(empty, f"{out} is not empty. Export to a new folder.")
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=f".{out.name}.", dir=out.parent) as scratch:
        draft = Path(scratch, "draft")
        draft.mkdir()
        # Every split gets the columns of all, as `datasets` demands.
        samples = [task.draw(split, min(n, 1000)) for split, n in rows.items()]
        blanks = {name: x[:0] for sample in samples for name, x in sample.arrays().items()}
        _require_room(task, samples[0], sum(rows.values()), draft)
        written = {}
        for split, n in rows.items():
            with ParquetWriter(draft / _file(split), _table(blanks, blanks).schema) as writer:
                written[split] = 0
                for group in _groups(task, split, n):
                    writer.write_table(_table(group.arrays(), blanks))
                    written[split] += len(group.inputs)
        labels = {name: [*names] for sample in samples for name, names in sample.labels.items()}
        columns = [name for name in blanks if name not in ("inputs", "targets")]
        card = _card(task, settings, {"columns": columns, "labels": labels})
        (draft / CARD).write_text(card, encoding="utf-8")
        for file in task.companions if isinstance(task, StoredTask) else ():
            shutil.copy(file, draft)
        for file in draft.iterdir() if out.exists() else []:  # it may be the working folder
            file.replace(out / file.name)
        if not out.exists():
            draft.replace(out)
    return written


def _require_room(task: Task, sample: Examples, rows: int, folder: Path) -> None:
    """A few rows compress worse than many, so only what is far too large is refused."""
    write_table(_table(sample.arrays(), sample.arrays()), file := pa.BufferOutputStream())
    needed, free = rows * file.tell() / len(sample.inputs), shutil.disk_usage(folder).free
    require(
        isinstance(task, StoredTask) or needed < 4 * free,
        f"{rows:,} rows take {needed / 1e9:,.0f} GB, and the disk has {free / 1e9:,.0f} free.",
    )


def _file(split: str) -> str:
    return f"{SPLITS[split][0]}.parquet"


def _groups(task: Task, split: str, n: int) -> Iterator[Examples]:
    rng, size = stream(split), max(1, GROUP_TOKENS // task.seq_len)
    blocks = 1 if isinstance(task, StoredTask) else min(n, ceil(n * task.seq_len / BLOCK_TOKENS))
    for index in range(blocks):
        block = task.draw(split, (n + index) // blocks, rng)
        for first in range(0, len(block.inputs), size):
            yield block.rows(slice(first, first + size))


def _table(arrays: Mapping[str, Any], blanks: Mapping[str, Any]) -> pa.Table:
    n, length = arrays["inputs"].shape
    columns = {}
    for name, blank in blanks.items():
        if name == "weights":
            columns[name] = pa.array(arrays.get(name, np.ones(n)), pa.float64())
        else:
            values = arrays[name] if name in arrays else np.full((n, length), IGNORE)
            flat = np.asarray(values, blank.dtype).ravel()
            lists = pa.ListArray.from_arrays(length * np.arange(n + 1, dtype=np.int32), flat)
            columns["input_ids" if name == "inputs" else name] = lists
    return pa.table(columns)


def _card(task: Task, settings: dict[str, Any], layout: dict[str, Any]) -> str:
    stated = {name: getattr(task, name) for name in ("vocab_size", *OPTIONAL_VALUES)}
    stated = {k: v.item() if isinstance(v, np.generic) else v for k, v in stated.items()}
    files = [{"split": names[0], "path": _file(split)} for split, names in SPLITS.items()]
    header = {
        "pretty_name": settings["name"],
        "tags": ["zoology-bench"]
        if isinstance(task, StoredTask)
        else ["synthetic", "zoology-bench"],
        "configs": [{"config_name": "default", "data_files": files}],
        CARD_KEY: {"format": CARD_FORMAT, "task": settings} | stated | layout,
    }
    text = TEXT.format(name=settings["name"], ignore=IGNORE, settings=_yaml(settings))
    return f"---\n{_yaml(header)}---\n{text}"


def _yaml(node: dict[str, Any]) -> str:
    return yaml.safe_dump(node, sort_keys=False, allow_unicode=True)
