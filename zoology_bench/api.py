"""Training from Python. The commands call the same functions."""

import warnings
from argparse import ArgumentParser
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from zoology_bench.backbone import Backbone
from zoology_bench.config.nested import Config
from zoology_bench.config.request import Request
from zoology_bench.errors import require
from zoology_bench.evaluation.moved import IN_PLACE, Moved
from zoology_bench.evaluation.trained import load_task_of, load_trained
from zoology_bench.records.folder import RunFolder
from zoology_bench.records.record import Record
from zoology_bench.runs.plan import plan, slurm_settings
from zoology_bench.runs.single import train_here
from zoology_bench.runs.sweep import carry_out, plan_sweep
from zoology_bench.tasks.base import as_written
from zoology_bench.terminal import quietly
from zoology_bench.training.machine import tune_process

Folders = str | Path | Sequence[str | Path]


class Run:
    """A run on disk. Its parts are read when they are first used."""

    def __init__(self, path: str | Path, moved: Moved = IN_PLACE) -> None:
        self.path = Path(path).expanduser().absolute()
        self._folder, self._moved = RunFolder(self.path), moved

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @cached_property
    def config(self) -> Config:
        """Every setting, in nested dicts: `run.config["model"]["d_model"]`."""
        return self._folder.read_config()

    @cached_property
    def record(self) -> Record:
        """Its result.json: `run.record.test_recall`, or `run.record["task.seq_len"]`."""
        require(self._folder.result.exists(), f"{self.path} has no result yet.")
        return self._folder.read_result()

    @cached_property
    def task(self) -> Any:
        """The task that it was trained on."""
        return as_written(load_task_of(self._folder, self._moved)[1])

    @cached_property
    def model(self) -> Backbone:
        """The trained model, in evaluation mode, and on the GPU if there is one."""
        return load_trained(self._folder, self._moved).model


def train(*words: str, config_dir: Folders = (), quiet: bool = False) -> Run:
    """Trains one run, or reuses it if it is done: `train("model=hyena", "train.lr=1e-2")`.

    Raises InputError for a bad setting, and RunFailed if the run fails.
    """
    request = _request(words, config_dir)
    request.single_values("To train them all, call sweep().")
    points = request.points()
    require(len(points) == 1, f"This experiment has {len(points)} runs. Call sweep().")
    require(not request.sets_launcher, "hydra.* settings are for a sweep's workers. Call sweep().")
    with quietly(quiet):
        if slurm_settings(request.composer, points):
            return _sweep(request)[0]
        train_here(run := next(plan(request.composer, points)))
    return Run(run.folder.path)


def sweep(*words: str, config_dir: Folders = (), quiet: bool = False) -> list[Run]:
    """Trains a grid, and writes its report: `sweep("model=deltanet,gla", "seed=0,1,2")`.

    Returns every run, in the grid's order. One that failed says so in its `record.status`.
    """
    with quietly(quiet):
        return _sweep(_request(words, config_dir))


def load_run(path: str | Path, config_dir: Folders = (), data: str | Path | None = None) -> Run:
    """The run in that folder, with its `model`, `task`, `config` and `record`.

    If its own code or its data has moved, `config_dir` and `data` say where to.
    """
    run = Run(path, Moved(_listed(config_dir), data))
    run.config  # noqa: B018  (raises an InputError if the folder is no run's)
    return run


def _request(words: Sequence[str], config_dir: Folders) -> Request:
    """The words may also hold the command's `--config-dir` and `-m`."""
    for word in words:
        require(
            isinstance(word, str), f"Give each setting as text, such as 'seed=0', not {word!r}."
        )
    options = ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    options.add_argument("--config-dir", "-cd", action="append", default=[])
    options.add_argument("--multirun", "-m", action="store_true")
    given, settings = options.parse_known_args(words)
    tune_process()
    # In a notebook, importing Lightning would warn about widgets for bars that we never draw.
    warnings.filterwarnings("ignore", "IProgress not found")
    return Request(settings, [*_listed(config_dir), *given.config_dir])


def _listed(folders: Folders) -> Sequence[str | Path]:
    return [folders] if isinstance(folders, str | Path) else folders


def _sweep(request: Request) -> list[Run]:
    runs, slurm = plan_sweep(request)
    if carry_out(runs, slurm, request.workers):
        from zoology_bench.report.concluding import conclude  # matplotlib is slow to import

        conclude([run.folder for run in runs], runs[0].config["logger"])
    return [Run(run.folder.path) for run in runs]
