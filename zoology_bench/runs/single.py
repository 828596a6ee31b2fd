"""One run in this process, with its progress bar and its summary."""

from zoology_bench.errors import RunFailed
from zoology_bench.records.record import Record
from zoology_bench.records.summary import model_facts, result_facts, split_facts, task_facts
from zoology_bench.runs.owners import this_process
from zoology_bench.runs.plan import Planned
from zoology_bench.runs.reuse import prepare, reuse, say_what_changed
from zoology_bench.terminal import console, print_facts, progress_bar
from zoology_bench.training.outcome import Point


def train_here(run: Planned) -> None:
    """Trains it, unless it is done already. Raises RunFailed if it fails."""
    folder = run.folder
    print_facts(
        model_facts(run.checked.outline)
        | task_facts(run.config["task"])
        | split_facts(run.checked.outline)
    )
    if reuse(run):
        console.print("Reusing the finished run: neither its config nor its code has changed.")
        record = folder.read_result()
    else:
        say_what_changed([run])
        prepare([run], this_process())
        if folder.is_busy():
            console.print("Another process is training this run. Waiting for it.")
        elif folder.resume.exists():
            console.print("Resuming from its checkpoint.")
        record = _execute(run)
    if record.status == "failed":
        raise RunFailed(f"{record.error}\nThe run failed; see {folder.log}")
    print_facts(result_facts(record) | {"folder": folder.path})


def _execute(run: Planned) -> Record:
    stages = run.checked.stages
    with progress_bar("training", total=run.config["train"]["steps"], keep=True) as bar:
        from zoology_bench.runs.execute import execute  # Lightning takes seconds to import

        def show(point: Point, what: str = "training") -> None:
            note = f"loss {point.train_loss:.3f}  recall {point.valid_recall:.3f}"
            if point.stage:
                note += f"  stage {point.stage}/{len(stages)}: {stages[point.stage - 1]}"
            bar.set_description_str(f"{what:11}", refresh=False)
            bar.set_postfix_str(note, refresh=False)
            bar.update(point.step - bar.n)

        return execute(run.folder, show, lambda rate, point: show(point, f"try {rate:g}"))
