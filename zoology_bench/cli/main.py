"""The entry point. Commands import what they need when they run, so that --help is instant."""

import argparse
import faulthandler
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from zoology_bench.errors import InputError, RunFailed, unknown

COMMANDS = {
    "train": "train one model, or a sweep with -m or experiment=",
    "list": "list the models, tasks, experiments and Slurm profiles",
    "check": "test a model's shape, causality, batch independence and gradients",
    "show": "print a few rows of a task, marked up",
    "export": "write a task's splits as a Hugging Face dataset",
    "status": "show how far a sweep has come",
    "report": "tables and figures from the runs in a folder",
    "evaluate": "score a trained run on settings that it never saw",
    "inspect": "look inside a trained run or a pretrained model: votes, heads, errors",
    "capacity": "measure associative memories without training",
    "upload": "send a sweep's offline runs and its report to W&B",
    "workspace": "create a W&B workspace with the usual panels",
}


class Parser(argparse.ArgumentParser):
    """Reports bad arguments as one plain line."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def before_imports() -> None:
    """Process settings that have to come before torch is imported."""
    gc.set_threshold(100_000)  # or it walks the libraries' objects again and again as they load
    # OpenMP's idle threads spin for milliseconds. If another program wants a core, each of a
    # step's many small operations then waits that long: a step takes dozens of times as long.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")


def main(command: str | None = None) -> NoReturn:
    """Runs the command line, or `command` with its arguments, and exits."""
    before_imports()
    faulthandler.enable()  # a crash in native code then shows the line that led to it
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        sys.exit(run([command, *sys.argv[1:]] if command else sys.argv[1:]))
    except BrokenPipeError:  # as in `zoology-bench list | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)


def run(words: Sequence[str]) -> int:
    """Runs a command, and returns its exit code."""
    try:
        if not words or words[0] in ("-h", "--help"):
            print("usage: zoology-bench COMMAND [--help]\n")
            print("\n".join(f"  {name:11}{job}" for name, job in COMMANDS.items()))
            return 0
        name, *rest = words
        if name not in COMMANDS:
            raise unknown("command", name, COMMANDS)
        module = import_module(f"zoology_bench.cli.{name}")
        parser = Parser(
            f"zoology-bench {name}",
            description=module.__doc__,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.arguments(parser)
        return int(module.run(parser.parse_intermixed_args(rest)))
    except BrokenPipeError:
        raise
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except RunFailed as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nStopped. The same command goes on from here.", file=sys.stderr)
        return 130
