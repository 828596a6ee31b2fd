"""Training on several settings of a task at once, and testing on others (arXiv 2402.18668)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np

from zoology_bench.errors import require
from zoology_bench.tasks.base import Stage, StoredTask, Task, as_task
from zoology_bench.tasks.examples import IGNORE, Examples, padding

SHARED = ("vocab_size", "loss", "input_layer", "head")
AVERAGED = ("chance", "guessing", "ceiling")


@dataclass(frozen=True)
class Mixture(Task):
    """Each entry of `train` and `test` holds settings for `base`; in `train`, also a `weight`.

    Rows are padded at the end. Every test setting counts the same, however many answers it has,
    and the slice `setting` gives the recall of each.
    """

    base: Callable[..., Task]
    train: list[dict[str, Any]]
    test: list[dict[str, Any]]

    def __post_init__(self) -> None:
        require(bool(self.train and self.test), "train and test each need at least one setting.")
        require(min(self._weights) > 0, "Every weight must be above 0.")
        require(len({*map(_name, self.test)}) == len(self.test), "A test setting is listed twice.")
        tasks = self._train + self._test
        require(
            not any(isinstance(task, StoredTask) for task in tasks),
            "A mixture draws from generators. Join stored rows into one dataset.",
        )
        # A head reads the row's last position, which must not be padding.
        for name in (*SHARED, "seq_len") if tasks[0].head else SHARED:
            values = {getattr(task, name) for task in tasks}
            require(len(values) == 1, f"All settings must have the same {name}.")
        vars(self).update({name: getattr(tasks[0], name) for name in (*SHARED, "spell")})
        for name in AVERAGED:
            levels = [getattr(task, name) for task in self._test]
            vars(self)[name] = None if None in levels else fmean(levels)

    @property
    def fewest_held_out(self) -> int:
        return len(self.test)

    @cached_property
    def _train(self) -> list[Task]:
        return [as_task(self.base(**_unweighted(settings))) for settings in self.train]

    @cached_property
    def _test(self) -> list[Task]:
        return [as_task(self.base(**settings)) for settings in self.test]

    @property
    def _weights(self) -> list[float]:
        return [settings.get("weight", 1) for settings in self.train]

    @property
    def seq_len(self) -> int:
        return max(task.seq_len for task in self._train + self._test)

    @property
    def fingerprint(self) -> str | None:
        parts = [task.fingerprint for task in self._train + self._test]
        return " ".join(filter(None, parts)) or None

    def stages(self) -> list[Stage]:
        """The way up to the shortest training setting, and then each setting by its length."""
        names = (_name(_unweighted(settings)) for settings in self.train)
        settings = sorted(
            map(Stage, names, self._train, strict=True), key=lambda stage: stage.task.seq_len
        )
        way_up = settings[0].task.stages()
        return [*way_up, *settings] if way_up else []

    def sample(self, n: int, rng: np.random.Generator) -> Examples:
        setting = rng.choice(len(self.train), n, p=np.divide(self._weights, sum(self._weights)))
        return gather(self._train, setting, lambda task, n: task.sample(n, rng))

    def sample_held_out(self, n: int, rng: np.random.Generator) -> Examples:
        require(n >= len(self.test), f"{n} examples cannot cover {len(self.test)} test settings.")
        setting = np.arange(n) % len(self.test)
        examples = gather(self._test, setting, lambda task, n: task.sample_held_out(n, rng))
        answers = np.bincount(setting, (examples.targets != IGNORE).sum(1))
        return replace(
            examples,
            slices=examples.slices
            | {"setting": np.broadcast_to(setting[:, None], examples.inputs.shape)},
            labels=examples.labels | {"setting": [*map(_name, self.test)]},
            weights=n / answers.clip(min=1)[setting],
        )


def _unweighted(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key != "weight"}


def _name(settings: dict[str, Any]) -> str:
    return " ".join(f"{key}={value}" for key, value in settings.items()) or "default"


def gather(
    tasks: Sequence[Task], setting: np.ndarray, sample: Callable[[Task, int], Examples]
) -> Examples:
    """Row i comes from `tasks[setting[i]]`, and is padded to the longest task's length."""
    shape = len(setting), max(task.seq_len for task in tasks)
    arrays, labels = {"roles": padding("roles", shape, np.int8)}, dict[str, Sequence[str]]()
    for index in np.unique(setting):
        rows = setting == index
        part = sample(tasks[index], rows.sum())
        place = rows, slice(part.inputs.shape[1])
        arrays["roles"][place] = 0
        for name, array in replace(part, weights=None).arrays().items():
            if name not in arrays:
                arrays[name] = padding(name, shape, array.dtype)
            arrays[name][place] = array
        labels |= {k: max(names, labels.get(k, ()), key=len) for k, names in part.labels.items()}
    return Examples.from_arrays(arrays, labels)
