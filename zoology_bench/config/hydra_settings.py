"""Hydra's own settings. Those that choose the number of workers apply; the rest are refused."""

from zoology_bench.config.nested import Config, flatten
from zoology_bench.errors import InputError, require

WORKERS, LAUNCHER = "hydra.launcher.n_jobs", "hydra/launcher"
# By how a setting begins: what does its job here.
INSTEAD = {
    "hydra.launcher": f"Use {WORKERS} for workers on this machine, or slurm=gpu for a cluster.",
    "hydra.sweeper": "Sweep with -m or an experiment's `grid`, and tune with train.lr=tune. "
    "A search library such as Optuna can call zoology_bench.train().",
    "hydra.callbacks": "Use trainer.callbacks, or call zoology_bench.sweep() from a script.",
    "hydra.run": "Use runs_dir and sweep.",
    "hydra.sweep": "Use runs_dir and sweep.",
    "hydra.mode": "Use -m.",
    "hydra.searchpath": "Use --config-dir.",
}


def is_hydras(key: str) -> bool:
    """True for `hydra`, `hydra.*` and `hydra/*`."""
    return key.replace("/", ".").partition(".")[0] == "hydra"


def stated_in(file: Config) -> Config:
    """A YAML file's `hydra` node, and the Hydra groups among its `defaults`, as flat settings."""
    settings = flatten({"hydra": file["hydra"]}) if "hydra" in file else {}
    defaults = file.get("defaults")
    for entry in defaults if isinstance(defaults, list) else []:
        for group, pick in (entry if isinstance(entry, dict) else {entry: None}).items():
            if is_hydras(key := str(group).removeprefix("override ").lstrip("/")):
                settings[key] = pick
    return settings


def workers(settings: Config) -> int | None:
    """The number of workers that these settings ask for, if any. -1 is one for each core."""
    for key, value in settings.items():
        applies = key == WORKERS or (key == LAUNCHER and value in ("basic", "joblib"))
        if not applies:
            dotted = key.replace("/", ".")
            hint = next((hint for start, hint in INSTEAD.items() if dotted.startswith(start)), "")
            raise InputError(f"{key}={value} is not supported. {hint}".strip())
    if settings.get(LAUNCHER) == "basic":
        require(WORKERS not in settings, f"{LAUNCHER}=basic has no n_jobs.")
        return 1
    count = settings.get(WORKERS)
    require(
        count is None or (type(count) is int and count != 0),
        f"{WORKERS}={count} must be a whole number, and not 0.",
    )
    return count
