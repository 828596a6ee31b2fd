"""Pooling over seeds. A cell, as in a table, has the runs that differ only in seed and rate."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from zoology_bench.config.names import shipped_sequence
from zoology_bench.config.nested import without
from zoology_bench.records.record import BUILT, CONTINUES, Record, Scores
from zoology_bench.training.search import MOST_WIDENINGS

Identity = tuple[tuple[str, Any], ...]

SIZE_KEYS = ("d_model", "params_total", "params_non_embedding", "model.param_budget")
NAME_KEYS = ("model", "task", "causal", "backend", "code")
TITLE_KEYS = ("task.path", "task.vocab_size", "task.seq_len")
TRAINING = ("train.", "trainer.")


class Estimate(NamedTuple):
    """A mean over seeds, and the lowest and highest of them, which one seed does not have."""

    mean: float
    low: float
    high: float
    seeds: Sequence[float] = ()
    at_least: bool = False  # some seed's value is only a lower bound


@dataclass
class Cell:
    """`cell[column]` is that column of its first run at the chosen learning rate."""

    by_lr: dict[float, list[Record]]
    label: str = ""  # the architecture: the same at every width
    setting: str = ""  # the task and its settings

    @property
    def on_loss(self) -> bool:
        """A language model is judged by its loss."""
        return any(run.criterion == "loss" for runs in self.by_lr.values() for run in runs)

    @property
    def on_ladder(self) -> bool:
        """Its runs measure a capacity."""
        return self["criterion"] == "capacity"

    @cached_property
    def lr(self) -> float:
        """Chosen on validation data, over the seeds that every rate has.

        A tie goes to the rate that diverged less, then to the one with more seeds, then the lower.
        """
        shared = set.intersection(*({run.seed for run in runs} for runs in self.by_lr.values()))

        def merit(lr: float) -> tuple[float, int, int]:
            runs = [run for run in self.by_lr[lr] if run.seed in shared or not shared]
            scores = (-loss(run, "valid") if self.on_loss else recall(run, "valid") for run in runs)
            diverged = sum(run.status == "diverged" for run in runs)
            return fmean(scores), -diverged, len(self.by_lr[lr])

        return max(sorted(self.by_lr), key=merit)

    @property
    def rates_tried(self) -> set[float]:
        """In a grid, or by tuning."""
        return {*self.by_lr, *(trial["lr"] for trial in self["tuning"] or [])}

    @property
    def runs(self) -> list[Record]:
        """Those at the chosen learning rate."""
        return self.by_lr[self.lr]

    @cached_property
    def test(self) -> Estimate:
        """Test recall."""
        return estimate([recall(run, "test") for run in self.runs])

    @property
    def valid(self) -> float:
        """Mean validation recall."""
        return fmean(recall(run, "valid") for run in self.runs)

    @property
    def edge(self) -> str:
        """Which end of the learning rates the best one is at, if either.

        Tuning widens its own grid while that can help, so it is at an edge only if it gave up.
        """
        started = str(self["train.tune_rates"]).split(",")
        if self["tuning"] and len(self.rates_tried) < len(started) + MOST_WIDENINGS:
            return ""
        ends = {min(self.rates_tried): "lowest", max(self.rates_tried): "highest"}
        return ends.get(self.lr, "") if len(ends) == 2 else ""

    @property
    def size(self) -> tuple[str, int]:
        """What it is matched with other architectures on: its parameter budget, or its width."""
        budget = self["model.param_budget"]
        return ("{:,} parameters", budget) if budget else ("width {}", self["d_model"])

    @property
    def training(self) -> Identity:
        """Its `train.*` and `trainer.*` settings."""
        return tuple(item for item in identity(self.runs[0]) if item[0].startswith(TRAINING))

    @property
    def load_key(self) -> str:
        """The column that counts a row's pairs, if the task has one."""
        return f"task.{self.runs[0].load_setting}"

    @property
    def is_as_named(self) -> bool:
        """False if it has a shipped model's name, and other sequence mixers than that model."""
        shipped, own = shipped_sequence(self["model"]), self["model.sequence"]
        return not (shipped and own) or shipped == set(own.split(","))

    def stopped_below(self, recall: float) -> bool:
        """Some run was ended by its `train.stop_at`, which is less than that recall."""
        limit = self["train.stop_at"] or math.inf
        ended = (r for r in self.runs if (r.steps or 0) < (r.get("train.steps") or 0))
        return limit < recall and any(limit <= (run.valid_recall or 0) < recall for run in ended)

    def scores(self, *, with_own: bool = False) -> list[Scores]:
        """Each run's evaluations, once per setting. A diverged run scores 0 on all of them."""
        found = []
        for run in (run for run in self.runs if run.status == "finished"):
            items = [*run.evaluations, run] if with_own else run.evaluations
            found.append({task_settings(without(dict(item), "task")): item for item in items})
        settings = {key: item for scored in found for key, item in scored.items()}
        zeros = [item.model_copy(update={"test_recall": 0.0}) for item in settings.values()]
        diverged = self.count("diverged")
        return [item for scored in found for item in scored.values()] + zeros * diverged

    @cached_property
    def parts(self) -> dict[str, list[dict[str, Any]]]:
        """Each named slice value, with its columns in each run; and `all`, if there are any."""
        found = defaultdict(list)
        for run in self.runs:
            for name, columns in run.slices.items():
                for index, value in enumerate(columns["value"]):
                    if not isinstance(value, str):
                        break
                    found[f"{name}/{value}"].append({k: c[index] for k, c in columns.items()})
        whole = [dict(run) | {"recall": recall(run, "test")} for run in self.runs if found]
        zeros = [{"recall": 0.0}] * self.count("diverged")
        return (
            {"all": whole} | {part: rows + zeros for part, rows in found.items()} if found else {}
        )

    def mean(self, key: str) -> float:
        """Over the seeds that have it. A recall is 0 in a diverged run."""
        values = [run.get(key) for run in self.runs]
        values = [value or 0.0 for value in values] if key.endswith("recall") else values
        known = [value for value in values if isinstance(value, int | float)]
        return fmean(known) if known else np.nan

    def count(self, what: str) -> int:
        """How many of its runs have that outcome or status."""
        return sum(what in (run.outcome, run.status) for run in self.runs)

    def __getitem__(self, key: str) -> Any:
        return self.runs[0].get(key)


def recall(run: Record, split: str) -> float:
    """A diverged run scores 0: leaving it out would flatter an unstable model."""
    return float(run[f"{split}_recall"]) if run.status == "finished" else 0.0


def loss(run: Record, split: str) -> float:
    """A diverged run's is infinite."""
    return float(run[f"{split}_loss"]) if run.status == "finished" else np.inf


def estimate(values: Sequence[float]) -> Estimate:
    """Recall is often all or nothing, so an interval that assumes a bell curve would mislead."""
    low, high = (min(values), max(values)) if len(values) > 1 else (np.nan, np.nan)
    return Estimate(fmean(values), low, high, tuple(values))


def group[Item, Key: Hashable](
    items: Iterable[Item], key: Callable[[Item], Key]
) -> dict[Key, list[Item]]:
    """The items by their keys, in the order of first appearance."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def identity(run: Record) -> Identity:
    """Every setting but the seed and the learning rate, and the code."""
    named = {key: run.get(key) for key in NAME_KEYS + SIZE_KEYS if key != "model.param_budget"}
    return tuple(sorted((named | run.settings).items()))


def task_settings(run: Mapping[str, Any]) -> Identity:
    """The task's name and settings."""
    return tuple(sorted((k, v) for k, v in run.items() if k == "task" or k.startswith("task.")))


def make_cells(records: Iterable[Record]) -> list[Cell]:
    """Sorted by task, architecture and size. The same run in two folders counts once."""
    cells = []
    for runs in group((r for r in records if r.status != "failed"), identity).values():
        unique = {(run.lr, run.seed, run.init_from or ""): run for run in runs}
        cells.append(Cell(group((unique[key] for key in sorted(unique)), lambda run: run["lr"])))
    panels = group(cells, lambda cell: task_settings(cell.runs[0]))
    for settings, panel in panels.items():
        siblings = [dict(other) for other in panels if dict(other)["task"] == panel[0]["task"]]
        titles = (*TITLE_KEYS, panel[0].load_key)
        shown = [key for key in titles if panel[0][key] is not None] + varying(siblings)
        name = describe(panel[0]["task"], dict(settings), shown)
        _label(panel, name)
    return sorted(cells, key=_order)


def varying(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """The keys whose values are not the same in all rows."""
    keys = dict.fromkeys(key for row in rows for key in row)
    return [key for key in keys if len({row.get(key) for row in rows}) > 1]


def describe(name: str, settings: Mapping[str, Any], keys: Iterable[str]) -> str:
    """`name (key=value, ...)`, without the prefixes that the context makes plain."""
    parts = [
        f"{key.removeprefix('task.').removeprefix('model.').removeprefix('mixers.')}={settings[key]}"
        for key in dict.fromkeys(keys)
        if key in settings
    ]
    return f"{name} ({', '.join(parts)})" if parts else name


def _label(panel: list[Cell], setting: str) -> None:
    """A label names what sets a line apart: from its namesakes, and in training from all."""
    rows = [dict(identity(cell.runs[0])) for cell in panel]
    training = [key for key in varying(rows) if key.startswith(TRAINING) and key != CONTINUES]
    own = {
        name: [key for key in varying(same) if _sets_apart(key, same)]
        for name, same in group(rows, lambda row: row["model"]).items()
    }
    for cell, row in zip(panel, rows, strict=True):
        cell.label = describe(row["model"], row, own[row["model"]] + training)
        if row.get("model.n_layers", 1) < len(row.get("model.sequence", "").split(",")):
            cell.label += f" [only {cell['layers']}]"  # too shallow to be what its name says
        elif not cell.is_as_named and "model.sequence" not in own[row["model"]]:
            cell.label += f" [{cell['layers']}]"
        cell.label += " [non-causal]" if row.get("causal") is False else ""
        cell.label += " [continued]" if CONTINUES in row else ""
        cell.setting = setting


def _sets_apart(key: str, rows: Sequence[Mapping[str, Any]]) -> bool:
    """Whether a label has to name a setting that varies. Some have a tag of their own."""
    if key == CONTINUES:
        return len({row[key] for row in rows if key in row}) > 1
    if key == BUILT:  # it differs whenever a setting does
        alike = group(
            rows,
            lambda row: repr(without(dict(row), BUILT, "params_total", "params_non_embedding")),
        )
        return any(key in varying(same) for same in alike.values())
    return key != "causal" and not _follows_width(key, rows)


def _follows_width(key: str, rows: Sequence[Mapping[str, Any]]) -> bool:
    """A size, or a mixer's setting such as `hidden: ${model.d_model}`: one line holds all."""
    if key in SIZE_KEYS:
        return True
    if key == "backend":  # a kernel takes only some head sizes
        return all(key not in varying(same) for same in group(rows, itemgetter("d_model")).values())
    numeric = key.startswith("model.mixers.") and all(type(row.get(key)) is int for row in rows)
    return numeric and len({row[key] / row["d_model"] for row in rows}) == 1


def _order(cell: Cell) -> tuple[Any, ...]:
    task = cell["task"], cell["task.seq_len"] or 0, cell[cell.load_key] or 0, cell.setting
    return *task, str(cell["family"]), cell.label, cell["params_total"]
