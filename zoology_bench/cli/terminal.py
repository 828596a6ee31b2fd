"""What the commands print. Users' names and paths are text, never markup."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box, filesize, progress
from rich.console import Console
from rich.table import Table

from zoology_bench.runs.record import wrong_kinds
from zoology_bench.training.capacity import HELD, in_words

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def print_facts(facts: Mapping[str, Any]) -> None:
    for name, fact in facts.items():
        console.print(f"{name:11} ", style="bold", end="")
        console.print(fact)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]], title: str = "") -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    if title:
        console.print(f"\n{title}", style="bold")
    # In a file or a pipe there is no edge to wrap at.
    wide = console if console.is_terminal else Console(markup=False, emoji=False, width=400)
    wide.print(table)


def progress_bar(*, transient: bool = False) -> progress.Progress:
    return progress.Progress(
        progress.TextColumn("{task.description:11}", style="bold", markup=False),
        progress.BarColumn(bar_width=20),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.fields[note]}", markup=False),
        progress.TimeElapsedColumn(),
        console=console,
        refresh_per_second=2,
        transient=transient,
        disable=transient and not console.is_terminal,
    )


def model_facts(config: Mapping[str, Any], size: Mapping[str, Any]) -> dict[str, str]:
    model = config["model"]
    warning = "" if model["causal"] else ", NON-CAUSAL: it may see the future"
    name = "{name}, width {d_model}, positions {positions}".format_map(model)
    return {"model": name + warning, "layers": size["layers"]}


def size_facts(size: Mapping[str, Any]) -> dict[str, str]:
    state = size["state_bytes"]
    counts = "{params_total:,} total, {params_non_embedding:,} non-embedding".format_map(size)
    return {
        "parameters": counts,
        "state": "unknown: a mixer has no state_size" if state is None else filesize.decimal(state),
    }


def task_facts(task: Mapping[str, Any]) -> dict[str, str]:
    hidden = ("name", "_target_")
    settings = [f"{k}={v}" for k, v in task.items() if k not in hidden and v is not None]
    return {"task": " ".join([task["name"], *settings])}


def levels(record: Mapping[str, Any]) -> str:
    names = ("chance", "guessing", "ceiling")
    return ", ".join(f"{name} {record[name]:.3g}" for name in names if record.get(name))


def recall_fact(record: Mapping[str, Any]) -> str:
    beside = levels({key: level for key, level in record.items() if level != 1})
    return f"{record['test_recall']:.4f}" + (f" ({beside})" if beside else "")


def capacity_facts(record: Mapping[str, Any]) -> dict[str, str]:
    """Empty unless the task is a ladder."""
    if record.get("criterion") != "capacity":
        return {}
    if record.get("capacity") is None:
        return {"capacity": "none: the run stalled"}
    fact = f"{in_words(record['capacity'], record['capacity_at_least'])} pairs at recall {HELD}"
    if record["capacity_at_least"]:
        fact += "; raise task.max_pairs to find its limit"
    elif growth := record.get("capacity_growth"):
        fact += f"; it was changing by {growth - 1:+.0%} for each doubling of the steps"
    loads = record["slices"]["load"]
    pairs = zip(loads["value"], loads["recall"], strict=True)
    shown = (f"{load}: {recall:.2f}" for load, recall in pairs if load.bit_count() == 1)
    return {"capacity": fact, "by load": ", ".join(shown)}


def loss_fact(record: Mapping[str, Any]) -> str:
    """Empty for a task that is judged by recall."""
    if record.get("criterion") != "loss":
        return ""
    parts = "hits {test_loss_hits:.4f}, rest {test_loss_rest:.4f}; {hit_share:.2%} are hits"
    beside = parts.format_map(record) if record.get("hit_share") else "no hits"
    return f"{record['test_loss']:.4f} ({beside})"


def text_facts(record: Mapping[str, Any]) -> dict[str, str]:
    if "hit_cutoff" not in record:
        return {}
    facts = {
        "text": "{documents:,} documents, after dropping {duplicates:,} duplicates; "
        "{train_tokens:,} training tokens in a vocabulary of {vocabulary:,}",
        "hits": "repeated bigrams whose count in the training split is at most {hit_cutoff:,}",
    }
    return {name: fact.format_map(record) for name, fact in facts.items()}


def detail_facts(record: Mapping[str, Any]) -> dict[str, str]:
    """Named slices, kinds of wrong answer, and what training showed of the test data."""
    facts = {
        name: ", ".join(map("{} {:.3f}".format, columns["value"], columns["recall"]))
        for name, columns in record["slices"].items()
        if any(isinstance(value, str) for value in columns["value"])
    }
    if kinds := wrong_kinds(record):
        facts["wrong"] = f"{record['wrong']:,} of {record['answers']:,} answers: {kinds}"
    if record.get("test_overlap"):
        facts["overlap"] = f"{record['test_overlap']:.1%} of the test rows occur in training"
    if record.get("unseen_facts"):
        facts["unseen"] = f"{record['unseen_facts']:.1%} of the answers are facts never trained on"
    if loss := loss_fact(record):
        facts |= {"test loss": loss} | text_facts(record)
    return facts
