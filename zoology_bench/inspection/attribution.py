"""The votes on a run's answers: counted, split by layer, and checked by ablation."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from zoology_bench.backbone import Backbone
from zoology_bench.errors import require
from zoology_bench.inspection.findings import Row
from zoology_bench.inspection.sample import Sample
from zoology_bench.inspection.trace import (
    Voter,
    as_norm,
    can_silence,
    silenced,
    trace,
    written,
)
from zoology_bench.inspection.votes import (
    CLASSES,
    CONTEXT,
    MEMORY,
    SOURCES,
    TOLERANCE,
    Norm,
    Part,
    Votes,
    classify,
    favourite,
    total,
)
from zoology_bench.ops.head import head_predictions
from zoology_bench.training.machine import seeded

TOP = 3


@dataclass(frozen=True)
class Tally:
    """What each layer wrote at each answer of a sample, and so how it voted."""

    votes: Votes
    norm: Norm
    whole: Tensor  # the residual stream that the norm reads
    due: Tensor
    given: Tensor
    rivals: Tensor  # the likeliest wrong token
    classes: Tensor
    context: Tensor  # its favourite
    error: float

    @cached_property
    def leads(self) -> Tensor:
        return self.votes.leads(self.due, self.rivals)

    def by_class(self) -> list[Row]:
        right = self.given == self.due
        members = {name: self.classes == index for index, name in enumerate(CLASSES)}
        return [
            {"class": name, "share": _mean(inside)}
            | {"right": int((inside & right).sum()), "wrong": int((inside & ~right).sum())}
            | {"context was right": int((inside & (self.context == self.due)).sum())}
            for name, inside in members.items()
        ]

    def votes_of(self, answer: int, write: Tensor) -> Tensor:
        """(vocabulary,): what a vector in the last residual stream adds at that answer."""
        return self.votes.centred_head @ self.norm.given(self.whole[answer])(write)

    def lead_of(self, source: str) -> Tensor:
        return self.leads[:, [part.source == source for part in self.votes.parts]].sum(1)

    def by_source(self) -> list[Row]:
        return [{"source": source} | self._means(self.lead_of(source)) for source in SOURCES]

    def by_layer(self) -> list[Row]:
        return [
            {"layer": part.name, "source": part.source} | self._means(lead)
            for part, lead in zip(self.votes.parts, self.leads.T, strict=True)
        ]

    def candidates(self, answer: int, spell: Callable[[int], str]) -> list[Row]:
        """The likeliest tokens, the right one, and the context's and memory's first choices."""
        votes, due = self.votes.by_source(answer), int(self.due[answer])
        tokens = [*votes.sum(0).topk(min(TOP, votes.shape[1])).indices.tolist(), due]
        voters = (votes[SOURCES.index(source)] for source in (CONTEXT, MEMORY))
        tokens = [*dict.fromkeys(tokens + [int(vote.argmax()) for vote in voters if vote.any()])]
        names = [spell(token) + (" (right)" if token == due else "") for token in tokens]
        return self.votes.candidates(answer, tokens, names)

    def _means(self, lead: Tensor) -> Row:
        right = self.given == self.due
        return {
            "all": _mean(lead),
            "when right": _mean(lead[right]),
            "when wrong": _mean(lead[~right]),
        }


@torch.no_grad()
@seeded()
def tally(model: Backbone, layers: Sequence[Voter], sample: Sample) -> Tally:
    """Direct logit attribution: splits each answer's logits into the layers' votes."""
    batches, states = [], []
    for batch in sample.batches():
        seen = trace(model, batch.inputs)
        batches.append(written(model, layers, seen, batch.pick))
        states.append(batch.pick(seen.hidden))
    parts = [_joined(pieces) for pieces in zip(*batches, strict=True)]
    norm, whole, hidden = as_norm(model.norm), total(parts), torch.cat(states)
    votes = Votes(norm.split(parts), model.head)
    columns, errors = [], []
    for block in votes.blocks():
        logits = hidden[block] @ model.head.T
        errors.append(votes.error(logits, block))
        rivals = logits.scatter(1, sample.due[block, None], -torch.inf).argmax(1)
        cast = votes.by_source(block)
        context = favourite(cast[:, SOURCES.index(CONTEXT)])
        columns.append((logits.argmax(1), rivals, classify(cast), context))
    exact = all(error <= TOLERANCE for error in errors)
    require(exact, "The votes do not add up to the logits. Are the model's outputs finite?")
    given, rivals, classes, context = map(torch.cat, zip(*columns, strict=True))
    return Tally(votes, norm, whole, sample.due, given, rivals, classes, context, max(errors))


@torch.no_grad()
def ablations(model: Backbone, layers: Sequence[Voter], sample: Sample, count: Tally) -> list[Row]:
    """The answers with a source's vote taken off the logits, and with its layers silenced."""
    rows = []
    sources, apart = count.votes.sources, can_silence(layers)
    for source in (s for s in (CONTEXT, MEMORY) if any(p.source == s for p in count.votes.parts)):
        direct = sources.sum(1) - sources[:, SOURCES.index(source)]
        predicted = head_predictions(direct, model.head, count.due)[0]
        recall = same = math.nan
        if apart:
            with silenced(layers, source), seeded():
                rerun = torch.cat([b.pick(model.hidden(b.inputs)) for b in sample.batches()])
            found = head_predictions(rerun, model.head, count.due)[0]
            recall, same = _mean(found == count.due), _mean(predicted == found)
        rows.append(
            {
                "without": source,
                "recall, vote subtracted": _mean(predicted == count.due),
                "recall, layers silenced": recall,
                "same answer": same,
            }
        )
    return rows


def _joined(pieces: Sequence[Part]) -> Part:
    return replace(pieces[0], vectors=torch.cat([piece.vectors for piece in pieces]))


def _mean(x: Tensor) -> float:
    return float(x.double().mean())
