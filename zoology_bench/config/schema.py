"""The shape of a run's config, and its canonical form: checked, complete, nothing unused."""

import os
import re
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Ge, Le

from zoology_bench.config.nested import Config, flatten, without
from zoology_bench.config.signatures import check_settings, locate, signature
from zoology_bench.config.upgrades import family_name
from zoology_bench.errors import Count, InputError, Positive, Probability, require, unknown
from zoology_bench.ops.backend import Backend
from zoology_bench.training.recipe import TUNE, Recipe

# Passed to every mixer whose constructor names them.
SUPPLIED = ("d_model", "max_len", "layer_idx", "n_layers", "shared")
FAMILIES = (
    "attention",
    "convolution",
    "state_space",
    "linear_attention",
    "memory",
    "hybrid",
    "other",
)
NO_MIXER = "none"
TUNING_SEED = 2**32 - 1
OUR_OPTIONS = {"job_name", "array", "cluster", "clusters"}


@dataclass
class RunSettings:
    """The top level of configs/train.yaml, which says what each setting means."""

    model: Config
    task: Config
    train: Config
    trainer: Config
    logger: Config
    seed: Annotated[int, Ge(0), Le(2**32 - 1)]
    backend: Backend
    runs_dir: str
    sweep: str
    save_every: Positive
    init_from: str | None = None


@dataclass(kw_only=True)
class ModelSettings:
    """`model.*`"""

    name: str
    family: str
    d_model: Count
    n_layers: Annotated[int, Ge(1), Le(1000)]
    sequence: list[str | None] | str
    channel: list[str | None] | str | None = None
    mixers: Config
    canon: bool | list[str] | str
    canon_taps: Count
    positions: Literal["rotary", "learned", "none"] | None = None
    tie_head: bool
    dropout: Probability
    init_std: Positive | None = None
    causal: bool
    param_budget: Count | None = None
    budget_counts: Literal["total", "non_embedding"]


@dataclass
class LoggerSettings:
    """`logger.*`: all but `tensorboard` are for W&B."""

    mode: Literal["offline", "online", "disabled"]
    project: str = "zoology-bench"
    entity: str | None = None
    name: str | None = None
    tags: list[str] | None = None
    tensorboard: bool = False


@dataclass
class SlurmSettings:
    """See docs/cluster.md."""

    partition: str | None = None
    account: str | None = None
    qos: str | None = None
    minutes: Count = 120
    cpus: Count = 1
    gpus: Annotated[int, Ge(0)] | str = 0
    memory: str | None = None
    setup: list[str] = field(default_factory=list)
    sbatch: Config = field(default_factory=dict)
    runs_at_once: Count = 1
    runs_per_job: Count | None = None
    max_running: Count = 32
    max_jobs: Count = 1000
    max_timeouts: Annotated[int, Ge(0)] = 20
    freeze: bool = True
    wait: bool = False

    def __post_init__(self) -> None:
        text, key = repr([self.setup, self.sbatch]), os.environ.get("WANDB_API_KEY")
        require(
            not re.search(r"WANDB_API_KEY=\W{0,2}(?<![$(`{])\w|wandb\s+login", text)
            and not (key and key in text),
            "A W&B key in slurm.* would be written into the job script. Log in before submitting.",
        )
        for option in {name.replace("-", "_") for name in self.sbatch} & OUR_OPTIONS:
            raise InputError(f"slurm.sbatch.{option} cannot be set: `status` would lose the jobs.")


def canonical(config: Config) -> Config:
    """Equal runs get equal configs, however they were typed."""
    if others := config.keys() - RunSettings.__annotations__.keys():
        raise _unknown_top_level(min(others), config)
    config = check_settings(RunSettings, config, "")
    config["model"] = canonical_model(config["model"])
    config["task"] = canonical_task(config["task"])
    if "max_steps" in config["trainer"]:  # the schedule has to know it too
        config["train"]["steps"] = config["trainer"].pop("max_steps")
    config["train"] = _canonical_recipe(config["train"], config["seed"])
    config["logger"] = check_settings(LoggerSettings, config["logger"], "logger")
    return config


def _canonical_recipe(train: Config, seed: int) -> Config:
    train = check_settings(Recipe, train, "train")
    train["optimizer"] = _canonical_optimizer(train["optimizer"])
    takes = signature(locate(train["optimizer"], "train.optimizer"))
    if "weight_decay" not in takes.named and not takes.open_ended:
        train["weight_decay"] = 0.0  # so that the record says what was done
    if train["batch_size"]:
        train["batch_tokens"] = None
    if train["lr"] == TUNE:
        require(seed != TUNING_SEED, f"seed={seed} is the one that tuning uses. Take another.")
        train["tune_rates"] = sorted({float(rate) for rate in train["tune_rates"] or []})
    else:
        train["tune_rates"] = None
    return train


def _canonical_optimizer(optimizer: Config) -> Config:
    """Its defaults are not spelled out, as the harness sets some of them."""
    optimizer = without(optimizer, "_partial_")  # it always is
    for key in ("lr", "weight_decay"):
        require(key not in optimizer, f"train.optimizer.{key} cannot be set. Use train.{key}.")
    checked = _check_target(optimizer, "train.optimizer", ("params", "lr"))
    return {key: checked[key] for key in optimizer}


def canonical_task(task: Config) -> Config:
    """The task's settings with their defaults spelled out, and its paths absolute."""
    checked = _check_target(without(task, "name"), "task")
    for key in path_settings(checked):  # to find them from any folder
        if checked.get(key) and (path := Path(checked[key]).expanduser()).exists():
            checked[key] = str(path.resolve())
    return {"name": str(task["name"])} | checked


def path_settings(task: Config) -> list[str]:
    """The names of the task's settings that are files."""
    paths = getattr(locate(task, "task"), "paths", ())
    return list(paths) if isinstance(paths, tuple | list) else []


def canonical_model(model: Config) -> Config:
    """The model's settings with their defaults spelled out, and only the mixers that it uses."""
    model = check_settings(ModelSettings, model, "model")
    model["family"] = _canonical_family(model["family"])
    defined = model["mixers"]
    for name, settings in defined.items():
        if isinstance(settings, dict) and "_target_" not in settings:
            others = [n for n, s in defined.items() if isinstance(s, dict) and "_target_" in s]
            problem = unknown("mixer", name, others, "model.mixers.")
            raise InputError(f"{problem} A new mixer needs a `_target_`.")
    for role in ("sequence", "channel"):
        names = model[role] if isinstance(model[role], list) else [model[role]]
        model[role] = [name or NO_MIXER for name in names] or [NO_MIXER]
        if undefined := set(model[role]) - {NO_MIXER, *defined}:
            raise unknown(f"mixer in model.{role}:", min(undefined), [NO_MIXER, *defined])
    used = [name for name in model["sequence"] + model["channel"] if name != NO_MIXER]
    require(bool(used), "model.sequence and model.channel name no mixer.")
    checked = {n: _check_target(s, f"model.mixers.{n}", SUPPLIED) for n, s in defined.items()}
    model["mixers"] = {name: checked[name] for name in used}
    canon = model["sequence"] if model["canon"] is True else model["canon"] or []
    canon = [canon] if isinstance(canon, str) else canon
    if unused := set(canon) - {NO_MIXER, *used}:
        raise unknown("mixer in model.canon:", min(unused), used)
    model["canon"] = sorted(set(canon) - {NO_MIXER})
    model["positions"] = model["positions"] or "none"
    require(
        model["positions"] != "rotary" or "rotary" in flatten(model["mixers"]).values(),
        f"model.positions=rotary, but no mixer of {model['name']} rotates. Use learned or none.",
    )
    return model


def _canonical_family(written: str) -> str:
    """Any name will do, but for a near miss of one that reports know."""
    family = family_name(written)
    if family not in FAMILIES and get_close_matches(family, FAMILIES, cutoff=0.8):
        raise unknown("model.family", family, FAMILIES)
    return family


def _check_target(settings: Config, where: str, supplied: tuple[str, ...] = ()) -> Config:
    target = locate(settings, where)
    arguments = check_settings(target, without(settings, "_target_"), where, supplied)
    return {"_target_": settings["_target_"]} | arguments


def _unknown_top_level(key: str, config: Config) -> InputError:
    """`lr=...` most likely means `train.lr=...`."""
    known = [*RunSettings.__annotations__, "experiment", "slurm"]
    if key == "repeat_best":
        return InputError(
            "`repeat_best` has been replaced. Set train.lr=tune, put the rates to start from in "
            "train.tune_rates, and list all the seeds under `seed`."
        )
    if "." in key:
        return InputError(
            f"In a file, nest '{key}': dotted keys are for `grid` and the command line."
        )
    for group in ("model", "task", "train"):
        if isinstance(config[group], dict) and key in config[group]:
            return InputError(f"Unknown setting '{key}'. Did you mean '{group}.{key}'?")
    return unknown("setting", key, known)
