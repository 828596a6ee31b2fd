"""What `train` would do: `--cfg job` and `--dry-run`."""

import yaml

from zoology_bench.config.request import Request
from zoology_bench.errors import require
from zoology_bench.records.summary import model_facts, size_facts, split_facts, task_facts
from zoology_bench.runs.continuing import inherited
from zoology_bench.runs.sweep import announce, plan_sweep
from zoology_bench.terminal import console, print_facts, print_table
from zoology_bench.training.machine import tune_process


def print_config(request: Request, package: str | None, *, resolve: bool) -> None:
    """The config as Hydra shows it: merged, but not checked."""
    settings = request.single_values("--cfg shows one config; --dry-run shows a sweep.")
    compose = request.composer.config if resolve else request.composer.merged
    node = compose(settings, inherited(settings))
    for key in package.split(".") if package else []:
        require(isinstance(node, dict) and key in node, f"--package {package}: there is no {key}.")
        node = node[key]
    console.print(_yaml(node), end="")


def print_plan(request: Request, *, as_grid: bool) -> None:
    """Checks every run, and prints the grid, or every setting of a single run."""
    tune_process()
    runs, slurm = plan_sweep(request)
    if not (as_grid or slurm):
        (run,) = runs
        facts = model_facts(run.checked.outline) | task_facts(run.config["task"])
        facts |= split_facts(run.checked.outline)
        print_facts(facts | size_facts(run.checked.outline) | {"folder": run.folder.path})
        console.print("\n" + _yaml(run.config), end="")
        return
    keys = [k for k in dict.fromkeys(k for run in runs for k in run.varied) if k != "model.d_model"]
    rows, todo = [], []
    for run in runs:
        if not (done := run.folder.kept_result()):
            todo.append(run)
        size = run.config["model"]["d_model"], f"{run.checked.outline.params_total:,}"
        settings = (run.varied.get(key, "") for key in keys)
        rows.append([*settings, *size, "done" if done else "to run", run.folder.path.name])
    print_table([*keys, "width", "parameters", "state", "folder"], rows)
    announce(runs, todo)


def _yaml(node: object) -> str:
    return yaml.safe_dump(node, sort_keys=False, allow_unicode=True)
