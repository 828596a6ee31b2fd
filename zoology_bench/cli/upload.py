"""Send a sweep to W&B: its runs, and a fresh report.

  upload runs/gap
  upload runs/gap --entity my-lab --project recall

Runs that it has sent are skipped, so it can be repeated. Unfinished runs are left for later.
"""

import os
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
    from zoology_bench.report.wandb import publish
    from zoology_bench.report.write import write_report
    from zoology_bench.runs.status import run_folders
    from zoology_bench.runs.wandb import require_login
    from zoology_bench.terminal import console

    ended = [folder for folder in run_folders(args.directory) if folder.result.exists()]
    require(bool(ended), f"No run in {args.directory} has ended yet.")
    require_login()
    given = {key: value for key in ("entity", "project") if (value := getattr(args, key))}
    # A run's latest file has all of its rows. An online run's upload may have stalled.
    logged = [sorted(f.path.resolve().glob("wandb/*run-*-*/*.wandb"), key=_started) for f in ended]
    _sync([files[-1] for files in logged if files], given)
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


def _started(file: Path) -> str:
    return file.parent.name.removeprefix("offline-")


def _sync(files: list[Path], options: dict[str, str]) -> None:
    """`wandb sync` exits with 0 whatever happens, but marks each file that it has sent."""
    command = [sys.executable, "-m", "wandb", "sync", "--yes", "--include-online"]
    command += [f"--{key}={value}" for key, value in options.items()]
    for start in range(0, len(files), AT_A_TIME):
        folders = [str(file.parent) for file in files[start : start + AT_A_TIME]]
        subprocess.run([*command, *folders], env=os.environ | {"WANDB_SILENT": "false"})
    left = sum(not file.with_suffix(".wandb.synced").exists() for file in files)
    require(not left, f"{left} of {len(files)} runs were not sent. W&B says why, above.")
