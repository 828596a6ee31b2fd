"""One run in the terminal: its stack, a progress bar, and a summary."""

import sys

import yaml

from zoology_bench.cli.terminal import (
    console,
    detail_facts,
    model_facts,
    print_facts,
    progress_bar,
    recall_fact,
    size_facts,
    task_facts,
)
from zoology_bench.runs.claims import own_claim
from zoology_bench.runs.plan import Run, prepare
from zoology_bench.runs.record import Record
from zoology_bench.training.outcome import Point

OUTCOMES = {
    "solved": "solved",
    "plateau": "plateau: validation scores had stopped moving",
    "overfit": "overfit: the validation loss had been lower. Give more text, or fewer steps",
    "improving": "still improving when its budget ended: raise train.steps before judging it",
}


def run(planned: Run, *, dry: bool) -> int:
    config, folder = planned.config, planned.folder
    print_facts(model_facts(config, planned.size) | task_facts(config["task"]))
    if dry:
        print_facts(size_facts(planned.size) | {"folder": folder.path})
        console.print("\n" + yaml.safe_dump(config, sort_keys=False, allow_unicode=True), end="")
        return 0
    if record := planned.reuse():
        console.print("Reusing the finished run: neither its config nor its code has changed.")
    else:
        prepare([planned], own_claim())
        if folder.busy():
            console.print("Another process is training this run. Waiting for it.")
        elif folder.resume.exists():
            console.print("Resuming from its checkpoint.")
        record = _train(planned)
    if record["status"] == "failed":
        print(f"Error: {record['error']}\nThe run failed; see {folder.log}", file=sys.stderr)
        return 1
    took = "{wall_seconds:.1f} s for {steps:,} steps on {device}, backend {backend}".format_map(
        record
    )
    print_facts(_verdict(record) | size_facts(record) | {"time": took, "folder": folder.path})
    return 0


def _train(planned: Run) -> Record:
    with progress_bar() as bar:
        line = bar.add_task("training", total=planned.config["train"]["steps"], note="")
        from zoology_bench.runs.execute import execute  # Lightning takes seconds to import

        def show(point: Point) -> None:
            note = f"loss {point.train_loss:.3f}  recall {point.valid_recall:.3f}"
            bar.update(line, completed=point.step, note=note)

        return execute(planned.folder, show)


def _verdict(record: Record) -> dict[str, str]:
    if record["status"] == "diverged":
        return {"outcome": "diverged: the loss stopped being finite. Lower train.lr."}
    outcome = OUTCOMES[record["outcome"]]
    if record["outcome"] == "plateau" and record["valid_recall"] < 1.2 * (record["guessing"] or 0):
        outcome += "; at the guessing level, more steps or another train.lr can still end it"
    return {"outcome": outcome, "test recall": recall_fact(record)} | detail_facts(record)
