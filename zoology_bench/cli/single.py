"""One run in the terminal: its stack, a progress bar, and a summary."""

import sys

import yaml

from zoology_bench.cli.terminal import (
    capacity_facts,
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
from zoology_bench.runs.tasks import build_task
from zoology_bench.training.curriculum import stages_of
from zoology_bench.training.outcome import Point
from zoology_bench.training.recipe import Recipe

OUTCOMES = {
    "solved": "solved",
    "stalled": "stalled: it never passed the first stage of its curriculum. Try more train.steps "
    "or train.lr=tune; a mixer that cannot read the previous token needs model.canon=true",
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
    config = planned.config
    stages = stages_of(build_task(config["task"]), Recipe(**config["train"]))
    with progress_bar() as bar:
        line = bar.add_task("training", total=config["train"]["steps"], note="")
        from zoology_bench.runs.execute import execute  # Lightning takes seconds to import

        def show(point: Point, what: str = "training") -> None:
            note = f"loss {point.train_loss:.3f}  recall {point.valid_recall:.3f}"
            if point.stage:
                note += f"  stage {point.stage}/{len(stages)}: {stages[point.stage - 1].name}"
            bar.update(line, description=what, completed=point.step, note=note)

        return execute(planned.folder, show, lambda rate, point: show(point, f"try {rate:g}"))


def _verdict(record: Record) -> dict[str, str]:
    if record["status"] == "diverged":
        return {"outcome": "diverged: the loss stopped being finite. Lower train.lr."}
    outcome = OUTCOMES[record["outcome"]]
    if record["outcome"] == "plateau" and record["valid_recall"] < 1.2 * (record["guessing"] or 0):
        outcome += "; at the guessing level, more steps or another train.lr can still end it"
    scores = {"outcome": outcome} | capacity_facts(record) | {"test recall": recall_fact(record)}
    return scores | detail_facts(record) | _training_facts(record)


def _training_facts(record: Record) -> dict[str, str]:
    facts = {}
    if stages := record.get("stages"):
        last = stages[-1]
        facts["curriculum"] = (
            f"stage {last['stage']} of {record['stages_offered']} ({last['name']}) "
            f"from step {last['step']:,}"
        )
        if last["step"] and not last["earned"]:
            facts["curriculum"] += ", at its deadline"
    if trials := record.get("tuning"):
        tried = ", ".join(f"{trial['lr']:g}" for trial in trials)
        facts["tuned rate"] = f"{record['lr']:g} of {tried}, for {record['tuning_cost']:.1f} runs"
    return facts
