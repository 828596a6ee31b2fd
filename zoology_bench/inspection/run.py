"""Everything that `inspect` finds in a trained run."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from zoology_bench.evaluation.trained import Trained
from zoology_bench.inspection import heads, mistakes, stored
from zoology_bench.inspection.attribution import Tally, ablations, tally
from zoology_bench.inspection.findings import Findings, Row, printable
from zoology_bench.inspection.sample import Sample, choose
from zoology_bench.inspection.survey import Survey, row_inputs, survey
from zoology_bench.inspection.trace import Voter, can_silence, voters
from zoology_bench.inspection.votes import CLASSES, CONTEXT, MEMORY

OWN_HEAD = "the task's own head stands between the residual stream and the logits"
SHOWN_TOKENS = 64
Spell = Callable[[int], str]


def validation_sample(trained: Trained, rows: int | None, part: str | None) -> Sample:
    """The validation rows to inspect."""
    valid = trained.task.draw("valid", trained.config["train"]["valid_examples"])
    return choose(trained.model, valid, rows, part)


@torch.no_grad()
def inspect_run(
    trained: Trained,
    *,
    rows: int | None = None,
    part: str | None = None,
    row: int | None = None,
    position: int | None = None,
) -> Findings:
    """The example is a wrong answer if there is one: a row's last, as it has the most to show."""
    model, sample = trained.model, validation_sample(trained, rows, part)
    allowed = range(len(sample.due)) if row is None else sample.find(row, position)
    layers = voters(model, trained.config["model"])
    seen = survey(model, layers, sample)
    pool = [answer for answer in allowed if seen.wrong[answer]] or allowed
    chosen = min(pool, key=lambda answer: (sample.places[answer, 0], -answer))

    def spell(token: int) -> str:
        return printable(trained.task.spell(token))

    found = Findings(printable(trained.folder.path.resolve().name))
    right, answers = int((~seen.wrong).sum()), len(seen.wrong)
    found.facts = {
        "model": printable("{name}, width {d_model}".format_map(trained.config["model"]))
        + ("" if trained.config["model"]["causal"] else ", NON-CAUSAL: it may see the future"),
        "task": printable(trained.config["task"]["name"] + (f", {part}" if part else "")),
        "recall": f"{right / answers:.4f} on {answers:,} answers "
        f"in {len(sample.examples.inputs):,} validation rows",
        "example": _place(sample, chosen),
    }
    if answers < sample.available:
        found.notes.append(f"The answers are a random choice of those rows' {sample.available:,}.")
    count = None
    if model.before_head is None:
        count = tally(model, layers, sample)
        _votes(found, layers, count)
        found.tables["ablation"] = ablations(model, layers, sample, count)
        found.examples = [_example(sample, count, a, spell) for a in _one_of_each(count, chosen)]
    else:
        found.leave_out("Votes, ablations, what rows vote for, and AUROC", OWN_HEAD)

    at_row, at = sample.places[chosen].tolist()
    inputs = row_inputs(model, layers, sample, at_row)
    words = [*map(spell, sample.examples.inputs[at_row, : at + 1].tolist())]
    _heads(found, layers, seen, inputs, words)
    votes = partial(count.votes_of, chosen) if count else None
    _memories(found, layers, seen, [x[at] for x in inputs], votes, spell)
    found.tables["mixing"] = seen.mixing
    mistakes.describe_mistakes(found, trained, sample, whole=part is None)
    if count:
        found.tables["blending"] = mistakes.blending(seen.entropies, seen.wrong)
        if not found.tables["blending"]:
            few = f"it needs {mistakes.FEWEST} right and {mistakes.FEWEST} wrong answers"
            found.leave_out("AUROC of blended attention", few if seen.heads else "there is no head")
    return found


def _votes(found: Findings, layers: Sequence[Voter], count: Tally) -> None:
    found.facts["check"] = (
        f"the votes add up to the logits, within {count.error:.0e} of the largest"
    )
    found.tables |= {"classes": count.by_class(), "sources": count.by_source()}
    found.tables["layers"] = count.by_layer()
    if all(part.source != MEMORY for part in count.votes.parts):
        found.notes.append("The model has no MLP or memory layer, so memory's vote is 0.")
    if not can_silence(layers):
        found.leave_out("Silencing a source", "one mixer writes for both")
    for voter in layers:
        if voter.source is None:
            note = "rescales the earlier votes, so they keep what it adds; only its bias is its own"
        elif voter.source == MEMORY and not voter.layer.positionwise:
            note = "counts as memory, being a channel mixer, but may read earlier tokens too"
        elif voter.offers("from_memory"):
            note = "holds a memory of its own, whose output counts as memory"
        else:
            continue
        found.notes.append(f"Layer {voter.name} {note}.")


def _one_of_each(count: Tally, chosen: int) -> list[int]:
    """The chosen answer, and the first of each other class."""
    firsts = {int(count.classes[chosen]): chosen}
    for answer, kind in enumerate(count.classes.tolist()):
        firsts.setdefault(kind, answer)
    return [*firsts.values()]


def _place(sample: Sample, answer: int) -> str:
    return "row {}, position {}".format(*sample.places[answer] + 1)


def _example(sample: Sample, count: Tally, answer: int, spell: Spell) -> Row:
    row, position = sample.places[answer]
    read = sample.examples.inputs[row, : position + 1].tolist()
    verdict = "right" if count.given[answer] == count.due[answer] else "wrong"
    kind = CLASSES[count.classes[answer]]
    cut = "... " if len(read) > SHOWN_TOKENS else ""
    return {
        "title": f"{_place(sample, answer).capitalize()}: {verdict}, {kind}",
        "class": kind,
        "text": cut + " ".join(map(spell, read[-SHOWN_TOKENS:])),
        "candidates": count.candidates(answer, spell),
    }


def _heads(
    found: Findings, layers: Sequence[Voter], seen: Survey, inputs: list[Tensor], words: list[str]
) -> None:
    weights = {}
    for voter, x in zip(layers, inputs, strict=True):
        if voter.name in seen.entropies:
            at = heads.map_queries(len(words) - 1).to(x.device)
            grid = voter.offers("attention_weights")(x[None], at[None])[0][0]
            weights[voter.name] = grid[..., : grid.shape[-1] - len(x) + len(words)]
    found.tables["heads"] = seen.heads
    found.maps = heads.maps(weights, seen.heads, words) if weights else []
    if without := [s.name for s in layers if s.source == CONTEXT and s.name not in weights]:
        found.leave_out(f"Heads of {', '.join(without)}", "the mixer gives no attention weights")


def _memories(
    found: Findings,
    layers: Sequence[Voter],
    seen: Survey,
    inputs: list[Tensor],
    votes: Callable[[Tensor], Tensor] | None,
    spell: Spell,
) -> None:
    for voter, x in zip(layers, inputs, strict=True):
        name = {"layer": voter.name}
        if read := voter.offers("stored_rows"):
            found.tables["memories"].append(name | stored.usage(read, seen.inputs[voter.name]))
            found.tables["rows"] += [name | row for row in stored.strongest(read, x, votes, spell)]
        elif voter.source == MEMORY or voter.offers("from_memory"):
            found.leave_out(f"Stored rows of {voter.name}", "the mixer does not list them")
    if not any(voter.source == MEMORY or voter.offers("from_memory") for voter in layers):
        found.leave_out("Stored memories", "the model has no MLP or memory layer")
