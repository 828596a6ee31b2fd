"""Train one model on one task, or a sweep of them.

  train model=hyena task=mqar
  train model=attention model.d_model=32 task.seq_len=128 task.num_pairs=8 train.lr=1e-3
  train -m model=attention,hyena model.param_budget=600000 seed=0,1,2
  train model=deltanet task=mqar_ladder train.lr=tune
  train experiment=gap --dry-run
  train experiment=gap slurm=gpu slurm.partition=NAME
  train --config-dir . model=mine

`list` names the models, tasks, experiments and Slurm profiles.
--dry-run shows every setting of a run.
trainer.* goes to Lightning. logger= is offline (the default), wandb or none.
"""

from argparse import ArgumentParser, Namespace

from zoology_bench.cli.options import add_config_dir, add_settings
from zoology_bench.errors import require


def arguments(parser: ArgumentParser) -> None:
    add_settings(parser)
    add_config_dir(parser)
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over a,b,c values")
    parser.add_argument(
        "-n", "--dry-run", action="store_true", help="validate and print; run nothing"
    )


def run(args: Namespace) -> int:
    from zoology_bench.runs.catalog import Catalog
    from zoology_bench.runs.compose import Composer
    from zoology_bench.runs.overrides import parse

    composer = Composer(Catalog(args.config_dir))
    given = parse(args.settings, composer.catalog)
    sweeping = args.multirun or given.values.get("experiment", [None]) != [None]
    for key, values in given.values.items():
        require(sweeping or len(values) == 1, f"{key} has several values. Add -m to sweep them.")
    require(sweeping or not given.launcher, "hydra.* settings are for a sweep's launcher. Add -m.")

    from zoology_bench.cli import single, sweep
    from zoology_bench.runs.plan import grid_points, plan, slurm_settings
    from zoology_bench.training.machine import tune_process

    tune_process()
    points = grid_points(composer, given.values)
    slurm = slurm_settings(composer, points)
    require(not (slurm and given.launcher), "hydra.* settings are for local sweeps. Use slurm.*.")
    if sweeping or slurm:
        return sweep.run(composer, points, given.launcher, slurm, dry=args.dry_run)
    return single.run(next(plan(composer, points)), dry=args.dry_run)
