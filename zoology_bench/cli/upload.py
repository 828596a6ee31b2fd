"""Send a sweep to W&B: the runs that were logged offline, and a fresh report.

  upload runs/gap
  upload runs/gap --entity my-lab --project recall

Runs that are up already are skipped, so it can be repeated. Unfinished runs are left for later.
"""

import subprocess
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from zoology_bench.errors import InputError, one_line, require

AT_A_TIME = 200  # paths on one command line


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR")
    parser.add_argument("--entity", help="in place of the runs' logger.entity")
    parser.add_argument("--project", help="in place of the runs' logger.project")


def run(args: Namespace) -> int:
    from zoology_bench.analysis.publish import publish
    from zoology_bench.analysis.report import write_report
    from zoology_bench.cli.terminal import console
    from zoology_bench.runs.mirror import require_login
    from zoology_bench.runs.status import run_folders

    ended = [folder for folder in run_folders(args.directory) if folder.result.exists()]
    require(bool(ended), f"No run in {args.directory} has ended yet.")
    require_login()
    given = {key: value for key in ("entity", "project") if (value := getattr(args, key))}
    logged = [sorted(folder.path.resolve().glob("wandb/*run-*-*")) for folder in ended]
    paths = [str(path) for paths in logged for path in paths]
    command = [sys.executable, "-m", "wandb", "sync", *(f"--{k}={v}" for k, v in given.items())]
    for start in range(0, len(paths), AT_A_TIME):
        done = subprocess.run([*command, "--yes", *paths[start : start + AT_A_TIME]])
        require(done.returncode == 0, "`wandb sync` failed. The same command does the rest.")
    logger = ended[0].read_config()["logger"] | given | {"mode": "online"}
    report = write_report(args.directory)
    try:
        publish(report, logger, args.directory.resolve().name)
    except Exception as error:
        raise InputError(f"The runs are up, but not the report ({one_line(error)}).") from error
    console.print(f"The report and {sum(map(bool, logged))} runs are in {logger['project']}.")
    if unlogged := logged.count([]):
        console.print(f"{unlogged} runs have no W&B files, and are in the report only.")
    return 0
