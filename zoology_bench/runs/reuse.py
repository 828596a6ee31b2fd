"""Which planned runs are done already, what has changed for the others, and preparing those."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from filelock import Timeout

from zoology_bench.config.build import build_task
from zoology_bench.errors import InputError
from zoology_bench.files import write_json
from zoology_bench.records.code_history import asked_at, changed_parts, note_code
from zoology_bench.records.fingerprint import (
    code_fingerprint,
    code_parts,
    data_fingerprint,
    settings_fingerprint,
)
from zoology_bench.records.folder import RunFolder, ended_runs
from zoology_bench.records.record import BUILT, Record
from zoology_bench.runs.owners import Owner, write_owner
from zoology_bench.runs.plan import Planned
from zoology_bench.runs.wandb import require_login
from zoology_bench.terminal import console

SHOWN = 5  # changed parts of the code


def reuse(run: Planned) -> bool:
    """Whether it is done. Its family is only a label, so that is brought up to date."""
    if (record := run.folder.kept_result()) is None:
        return False
    if record.family != run.config["model"]["family"]:
        record.family = run.config["model"]["family"]
        write_json(run.folder.result, record.flat())
    if run.folder.resume.exists():  # killed between its result and its tidying
        run.folder.tidy()
    note_code(run.folder, code_parts(run.config))
    return True


def say_what_changed(todo: Sequence[Planned]) -> None:
    """For the runs whose very settings have been trained before, in the same folder."""
    wanted = {settings_fingerprint(run.config): run for run in todo}
    names = {run.folder.label for run in todo}
    others = ended_runs(todo[0].folder.path.parent)
    causes = {}
    for earlier in sorted(others, key=asked_at):
        if earlier.label in names:
            with suppress(InputError):  # a damaged run has nothing to tell
                run = wanted.get(settings_fingerprint(earlier.read_config()))
                if run and (record := earlier.kept_result()):
                    causes[run.folder.path] = _cause(run, earlier, record)
    for cause, n in Counter(causes.values()).items():
        which = "1 run was" if n == 1 else f"{n} runs were"
        console.print(f"{which} trained before with these settings. What has changed: {cause}.")


def _cause(run: Planned, earlier: RunFolder, record: Record) -> str:
    causes = []
    if record.code != code_fingerprint(run.config):
        parts = changed_parts(earlier, code_parts(run.config))
        more = [f"{len(parts) - SHOWN} more"] if len(parts) > SHOWN else []
        causes.append(f"the code ({', '.join(parts[:SHOWN] + more) or 'a new release'})")
    if data_fingerprint(build_task(run.config["task"])) not in (None, record.get("task.data")):
        causes.append("the task's data")
    if not causes and record.get(BUILT) != run.config["built"]:
        causes.append("what your code builds, as from a file that it reads")
    return " and ".join(causes) or "the weights that it starts from"


def prepare(runs: Sequence[Planned], owner: Owner | None = None) -> None:
    """Gives each run its folder and config.yaml: from here on, one without a result is missing."""
    if runs[0].config["logger"]["mode"] == "online":
        require_login(", or leave out logger=wandb to log offline")
    for run in runs:
        folder = run.folder
        try:
            folder.path.mkdir(parents=True, exist_ok=True)
            with suppress(Timeout), folder.lock(0.1):  # or else it is running
                if not folder.kept_result():
                    folder.write_config(run.config)
                    note_code(folder, code_parts(run.config))
                    folder.result.unlink(missing_ok=True)  # an earlier failure
                    if owner:
                        write_owner(folder, owner)
        except OSError as error:
            raise InputError(f"Cannot write to {folder.path.parent}: {error.strerror}.") from error
