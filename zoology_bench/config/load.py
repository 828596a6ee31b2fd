"""Tasks and models by name, for use in one's own code."""

from pathlib import Path
from typing import Any

from zoology_bench.backbone import Backbone
from zoology_bench.config.budget import nearest_width
from zoology_bench.config.build import build_model, build_task
from zoology_bench.config.catalog import Catalog
from zoology_bench.config.compose import Composer
from zoology_bench.config.nested import Config
from zoology_bench.config.schema import canonical_model, canonical_task
from zoology_bench.tasks.base import as_task, as_written


def load_task(name: str, *, config_dir: str | Path | None = None, **settings: Any) -> Any:
    """`load_task("mqar", seq_len=128)` is the task of `task=mqar task.seq_len=128`."""
    composed = _compose("task", name, _composer(config_dir), settings)
    return as_written(build_task(canonical_task(composed)))


def load_model(
    name: str, task: Any, *, config_dir: str | Path | None = None, **settings: Any
) -> Backbone:
    """An untrained model for `task`. Nested settings merge: `mixers={"hyena": {"taps": 4}}`."""

    def model_at(**more: int) -> Config:
        return canonical_model(_compose("model", name, composer, settings | more))

    composer, task = _composer(config_dir), as_task(task)
    model = model_at()
    if model["param_budget"]:
        model = model_at(d_model=nearest_width(lambda width: model_at(d_model=width), task))
    return build_model(model, task)


def _composer(config_dir: str | Path | None) -> Composer:
    return Composer(Catalog([config_dir] if config_dir else []))


def _compose(group: str, name: str, composer: Composer, settings: Config) -> Config:
    dotted = {f"{group}.{key}": value for key, value in settings.items()}
    return dict(composer.config({group: name} | dotted)[group])
