"""Train one model on one task, or a sweep of them.

  train model=hyena task=mqar
  train model=attention model.d_model=32 task.seq_len=128 task.num_pairs=8 train.lr=1e-3
  train -m model=attention,hyena model.param_budget=600000 seed=0,1,2
  train model=deltanet task=mqar_ladder train.lr=tune
  train experiment=gap --dry-run
  train experiment=gap slurm=gpu slurm.partition=NAME
  train init_from=runs/default/hyena-mqar-0123456789ab train.steps=4000
  train --config-dir . model=mine

`list` names the models, tasks, experiments and Slurm profiles.
--dry-run shows every setting of a run.
trainer.* goes to Lightning. logger= is offline (the default), wandb, tensorboard or none.
"""

from argparse import ArgumentParser, Namespace

from zoology_bench.cli.options import add_config_dir, add_settings
from zoology_bench.errors import require


def arguments(parser: ArgumentParser) -> None:
    add_settings(parser)
    add_config_dir(parser)
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over a,b,c values")
    parser.add_argument("-n", "--dry-run", action="store_true", help="check and print; run nothing")
    parser.add_argument("-c", "--cfg", choices=["job"], help="print the merged config, unchecked")
    parser.add_argument("--resolve", action="store_true", help="with --cfg: fill in each ${...}")
    parser.add_argument("-p", "--package", metavar="KEY", help="with --cfg: only this part")


def run(args: Namespace) -> int:
    from zoology_bench.config.request import Request

    request = Request(args.settings, args.config_dir)  # a typo is named before torch is imported
    sweeping = args.multirun or request.experiment is not None
    require(args.cfg or not (args.resolve or args.package), "--resolve and --package need --cfg.")
    if not sweeping:
        request.single_values("Add -m to sweep them.")
        require(not request.sets_launcher, "hydra.* settings are for a sweep's workers. Add -m.")

    from zoology_bench import api
    from zoology_bench.cli.preview import print_config, print_plan
    from zoology_bench.records.folder import RunFolder
    from zoology_bench.runs.status import standings

    if args.cfg:
        print_config(request, args.package, resolve=args.resolve)
    elif args.dry_run:
        print_plan(request, as_grid=sweeping)
    else:
        words, folders = args.settings, args.config_dir
        if sweeping:
            runs = api.sweep(*words, config_dir=folders)
        else:
            runs = [api.train(*words, config_dir=folders)]
        states = standings(RunFolder(run.path) for run in runs)
        return int(any(run.state in ("failed", "lost") for run in states))
    return 0
