"""A record in words: the lines that the commands print about a run."""

from collections.abc import Mapping
from typing import Any

from rich import filesize

from zoology_bench.config.nested import Config
from zoology_bench.records.record import Record, Scores
from zoology_bench.tasks.base import UNUSED
from zoology_bench.training.capacity import HELD, in_words

Facts = dict[str, str]
SHOWN_FILES = 4
OUTCOMES = {
    "solved": "solved",
    "stalled": "stalled: it never passed the first stage of its curriculum. Try more train.steps "
    "or train.lr=tune; a mixer that cannot read the previous token needs model.canon=true",
    "plateau": "plateau: validation scores had stopped moving",
    "stopped": "stopped at train.stop_at, before the task was solved: the score is a lower bound",
    "overfit": "overfit: it has learned its training data by heart. Give it more data",
    "improving": "still improving when its budget ended: raise train.steps, or continue it with "
    "init_from=FOLDER, before judging it",
}


def model_facts(record: Record) -> Facts:
    """What the model is."""
    name = f"{record.model}, width {record.d_model}, positions {record['model.positions']}"
    warning = "" if record.causal else ", NON-CAUSAL: it may see the future"
    return {"model": name + warning, "layers": str(record.layers)}


def size_facts(record: Record) -> Facts:
    """Its parameters and its state."""
    state = record.state_bytes
    return {
        "parameters": f"{record.params_total:,} total, "
        f"{record.params_non_embedding:,} non-embedding",
        "state": "unknown: a mixer gives no state_size"
        if state is None
        else filesize.decimal(state),
    }


def task_facts(task: Config) -> Facts:
    """The task's name and settings."""
    hidden = ("name", "_target_")
    settings = [f"{k}={v}" for k, v in task.items() if k not in hidden and v is not None]
    return {"task": " ".join([task["name"], *settings])}


def split_facts(scores: Scores) -> Facts:
    """The size and the files of each split, for a task that reads any."""
    facts = {}
    for name, source in scores.splits.items():
        more = source["file_count"] - SHOWN_FILES
        files = ", ".join(source["files"][:SHOWN_FILES]) + (
            f" and {more:,} more" if more > 0 else ""
        )
        size = f"{source['size']:,} {source['unit']} {'cut from' if source['cut'] else 'from'} "
        facts[name] = files if name == UNUSED else size + files
    return facts


def result_facts(record: Record) -> Facts:
    """All about a run that has finished or diverged."""
    took = f"{record.wall_seconds:.1f} s for {record.steps:,} steps on {record.device}"
    rest = size_facts(record) | {"time": f"{took}, backend {record.backend}"}
    if record.outcome is None:
        return {"outcome": "diverged: the loss stopped being finite. Lower train.lr."} | rest
    outcome = OUTCOMES[record.outcome]
    if record.outcome == "plateau" and (record.valid_recall or 0) < 1.2 * (record.guessing or 0):
        outcome += "; at the guessing level, more steps or another train.lr can still end it"
    scores = {"outcome": outcome} | capacity_facts(record) | {"test recall": recall_fact(record)}
    return scores | _detail_facts(record) | _training_facts(record) | rest


def levels(scores: Scores, *, hide: float | None = None) -> str:
    """`chance 0.01, guessing 0.25, ceiling 1`"""
    known = {"chance": scores.chance, "guessing": scores.guessing, "ceiling": scores.ceiling}
    return ", ".join(f"{name} {x:.3g}" for name, x in known.items() if x and x != hide)


def recall_fact(scores: Scores) -> str:
    """The test recall, with the levels to read it against."""
    beside = levels(scores, hide=1)
    return f"{scores.test_recall:.4f}" + (f" ({beside})" if beside else "")


def capacity_facts(scores: Scores) -> Facts:
    """Empty unless the task is a ladder."""
    if scores.criterion != "capacity":
        return {}
    if scores.capacity is None:
        return {"capacity": "none: the run stalled"}
    fact = f"{in_words(scores.capacity, bool(scores.capacity_at_least))} pairs at recall {HELD}"
    if scores.capacity_at_least:
        fact += "; raise task.max_pairs to find its limit"
    elif growth := scores.get("capacity_growth"):
        fact += f"; it was changing by {growth - 1:+.0%} for each doubling of the steps"
    loads = scores.slices["load"]
    pairs = zip(loads["value"], loads["recall"], strict=True)
    shown = (f"{load}: {recall:.2f}" for load, recall in pairs if load.bit_count() == 1)
    return {"capacity": fact, "by load": ", ".join(shown)}


def loss_fact(scores: Scores) -> str:
    """Empty for a task that is judged by recall."""
    if scores.criterion != "loss":
        return ""
    parts = "hits {test_loss_hits:.4f}, rest {test_loss_rest:.4f}; {hit_share:.2%} are hits"
    return f"{scores.test_loss:.4f} ({parts.format_map(scores) if scores.hit_share else 'no hits'})"


def text_facts(scores: Scores) -> Facts:
    """The statistics of a text, if the task gave any."""
    if "hit_cutoff" not in scores:
        return {}
    facts = {
        "text": "{documents:,} documents, after dropping {duplicates:,} duplicates; "
        "{train_tokens:,} training tokens in a vocabulary of {vocabulary:,}",
        "hits": "repeated bigrams whose count in the training split is at most {hit_cutoff:,}",
    }
    if scores.get("near_copies"):
        facts["near-copies"] = "{near_copies:,} of held-out documents, kept out of training"
    return {name: fact.format_map(scores) for name, fact in facts.items()}


def wrong_kinds(counts: Mapping[str, Any]) -> str:
    """`wrong_stale: 3, wrong: 4` -> `75% stale`, largest share first."""
    kinds = {k.removeprefix("wrong_"): n for k, n in counts.items() if k.startswith("wrong_") and n}
    ranked = sorted(kinds, key=lambda kind: -kinds[kind])
    return ", ".join(f"{kinds[k] / counts['wrong']:.0%} {k.replace('_', ' ')}" for k in ranked)


def _detail_facts(record: Record) -> Facts:
    """Named slices, kinds of wrong answer, and what training showed of the test data."""
    facts = {
        name: ", ".join(map("{} {:.3f}".format, columns["value"], columns["recall"], strict=True))
        for name, columns in record.slices.items()
        if any(isinstance(value, str) for value in columns["value"])
    }
    if kinds := wrong_kinds(record):
        facts["wrong"] = f"{record.wrong:,} of {record.answers:,} answers: {kinds}"
    if record.outcome == "overfit" and record.train_recall is not None:
        facts["train recall"] = f"{record.train_recall:.4f}"
    if record.test_overlap:
        facts["overlap"] = f"{record.test_overlap:.1%} of the test rows occur in training"
    if record.unseen_facts:
        facts["unseen"] = f"{record.unseen_facts:.1%} of the answers are facts never trained on"
    if loss := loss_fact(record):
        facts |= {"test loss": loss} | text_facts(record)
    return facts


def _training_facts(record: Record) -> Facts:
    facts = {}
    if record.cut_short:
        facts["cut short"] = "by a callback or trainer.max_time, before its budget ended"
    if record.init_from:
        facts["continues"] = f"{record.init_from}, after {record.earlier_steps:,} steps"
    if record.stages:
        last = record.stages[-1]
        facts["curriculum"] = (
            f"stage {last['stage']} of {record.stages_offered} ({last['name']}) "
            f"from step {last['step']:,}"
        )
        if last["step"] and not last["earned"]:
            facts["curriculum"] += ", at its deadline"
    if record.tuning:
        tried = ", ".join(f"{trial['lr']:g}" for trial in record.tuning)
        facts["tuned rate"] = f"{record.lr:g} of {tried}, for {record.tuning_cost:.1f} runs"
    return facts
