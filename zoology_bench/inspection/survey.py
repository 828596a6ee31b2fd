"""A run's layers, watched on every row: heads, over-mixing, and the inputs of stored memories."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor

from zoology_bench.backbone import Backbone
from zoology_bench.errors import require
from zoology_bench.inspection import heads
from zoology_bench.inspection.findings import Row
from zoology_bench.inspection.sample import Sample
from zoology_bench.inspection.trace import Trace, Voter, trace
from zoology_bench.ops.head import head_predictions
from zoology_bench.training.machine import seeded

BLOCK = 2**20  # attention weights at a time, for each head


@dataclass(frozen=True)
class Survey:
    """What one pass over a sample shows of the heads and of the mixing."""

    wrong: Tensor  # (answers,)
    heads: list[Row]
    entropies: dict[str, Tensor]  # by layer: (answers, heads)
    mixing: list[Row]
    inputs: dict[str, Tensor]  # of each layer that offers its rows: (tokens, width)


@torch.no_grad()
@seeded()
def survey(model: Backbone, layers: Sequence[Voter], sample: Sample) -> Survey:
    """Measures every layer on the sample."""
    states, alike = [], []
    anywhere, answers, inputs = defaultdict(list), defaultdict(list), defaultdict(list)
    generator = torch.Generator().manual_seed(0)  # apart from the coins of a random mixer
    for batch in sample.batches():
        seen = trace(model, batch.inputs)
        states.append(batch.pick(seen.hidden))
        alike.append(torch.stack([heads.likeness(x, batch.real) for x in seen.streams], 1))
        luck = torch.rand(batch.inputs.shape, generator=generator).to(sample.device)
        drawn = batch.real & (luck * luck.shape[1] < heads.PICKS)
        for index, voter in enumerate(layers):
            if voter.offers("stored_rows"):
                inputs[voter.name].append(voter.input(seen.streams[index])[batch.real])
            if found := _heads(voter, seen, index, drawn | batch.scored):
                anywhere[voter.name].append({k: x[drawn].cpu() for k, x in found.items()})
                answers[voter.name].append({k: batch.pick(x).cpu() for k, x in found.items()})
    given, _ = head_predictions(torch.cat(states), model.head, sample.due)
    joined = {name: (_join(anywhere[name]), _join(answers[name])) for name in answers}
    names = ["embedding", *(voter.name for voter in layers)]
    cosines = torch.cat(alike).nanmean(0).tolist()
    return Survey(
        (given != sample.due).cpu(),
        [row for name, both in joined.items() for row in heads.summarise(name, *both)],
        {name: at_answers["entropy"] for name, (_, at_answers) in joined.items()},
        [{"after": name, "cosine": cosine} for name, cosine in zip(names, cosines, strict=True)],
        {name: torch.cat(pieces) for name, pieces in inputs.items()},
    )


@torch.no_grad()
@seeded()
def row_inputs(model: Backbone, layers: Sequence[Voter], sample: Sample, row: int) -> list[Tensor]:
    """Each mixer's input (length, width). The batches before it run too, for a mixer's coins."""
    before, place = divmod(row, sample.batch_size)
    for batch in islice(sample.batches(), before + 1):
        seen = trace(model, batch.inputs)
    return [voter.input(x)[place] for voter, x in zip(layers, seen.streams, strict=False)]


def _heads(voter: Voter, seen: Trace, index: int, wanted: Tensor) -> heads.Measures | None:
    """Each measure as (batch, length, heads), at least where it is `wanted`."""
    if not (attend := voter.offers("attention_weights")):
        return None
    before, after = seen.streams[index : index + 2]
    x, (batch, length) = voter.input(before), wanted.shape
    picks = (~wanted).byte().argsort(dim=1, stable=True)[:, : max(1, int(wanted.sum(1).max()))]
    blocks = []
    for at in picks.split(max(1, BLOCK // (batch * length)), 1):
        if (found := attend(x, at)) is None:
            return None
        require(
            isinstance(found, tuple)
            and found[0].shape[:1] + found[0].shape[2:]
            in [(*at.shape, length), (*at.shape, length + 1)],
            f"Layer {voter.name}: attention_weights must return weights of the shape "
            "(batch, heads, picks, length), and the keys or None.",
        )
        measures = heads.measure(found[0], found[1], seen.tokens, at)
        blocks.append({name: y.permute(2, 0, 1) for name, y in measures.items()})
    rows, spread = torch.arange(batch, device=x.device), {}
    for name, y in _join(blocks).items():
        spread[name] = y.new_full((batch, length, y.shape[2]), math.nan)
        spread[name][rows, picks.T] = y
        spread[name][(after == before).all(-1)] = math.nan  # a gate has switched this query off
    return spread


def _join(pieces: Sequence[heads.Measures]) -> heads.Measures:
    return {name: torch.cat([piece[name] for piece in pieces]) for name in pieces[0]}
