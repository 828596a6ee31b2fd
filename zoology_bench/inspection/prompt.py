"""What `inspect` finds in a pretrained model as it reads one prompt."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor

from zoology_bench.errors import require
from zoology_bench.evaluation.hub import ordinary_ids
from zoology_bench.inspection import heads
from zoology_bench.inspection.candidates import (
    Candidate,
    named,
    position_limit,
    require_length,
    spelled,
    with_rivals,
)
from zoology_bench.inspection.findings import Findings, Row, printable
from zoology_bench.inspection.layout import Layout, Writer, find_layout, first, refusal
from zoology_bench.inspection.votes import (
    CLASSES,
    OWN,
    SOURCES,
    TOLERANCE,
    Part,
    Votes,
    classify,
)

REPEATED = 32  # random tokens, read twice, for the induction score


@dataclass
class Reading:
    """One pass over one row of tokens. Only the last queries' weights are kept."""

    tokens: Tensor
    logits: Tensor = field(init=False)  # (1, vocabulary), after the last token
    parts: list[Part] = field(default_factory=list)
    alike: list[float] = field(default_factory=list)
    weights: dict[str, Tensor] = field(default_factory=dict)
    keys: dict[str, Tensor] = field(default_factory=dict)

    @property
    def at(self) -> Tensor:
        return heads.map_queries(self.tokens.shape[1] - 1)[None]

    def measures(self, layer: str) -> heads.Measures:
        """Each is (queries, heads)."""
        found = heads.measure(self.weights[layer], self.keys.get(layer), self.tokens, self.at)
        return {name: x[0].T for name, x in found.items()}


@torch.no_grad()
def inspect_prompt(
    name: str, model: Any, tokenizer: Any, prompt: str, words: Sequence[str] = (), top: int = 5
) -> Findings:
    """`model` must use eager attention, which alone gives its weights."""
    ids = tokenizer(prompt)["input_ids"]
    require(bool(prompt) and bool(ids), "The prompt is empty.")
    require_length(model, len(ids))
    layout = find_layout(model)
    seen = read(model, layout, ids)
    shapes = {part.vectors.shape for part in seen.parts}
    votes = layout.votes(seen.parts) if shapes == {(1, layout.head.in_features)} else None
    if not votes or not (error := votes.error(seen.logits, slice(1))) <= TOLERANCE:
        raise refusal(
            model, "what its attention and MLP modules write does not add up to its logits"
        )

    likeliest = seen.logits[0].topk(min(top, seen.logits.shape[1])).indices.tolist()
    candidates = named(model, tokenizer, prompt, words)
    among = len(candidates) > 1
    candidates = candidates if among else with_rivals(tokenizer, candidates, likeliest)
    found = Findings(printable(name))
    found.facts = {
        "model": f"{found.title} ({type(model).__name__})",
        "prompt": f"{len(ids):,} tokens; the likeliest next is {spelled(tokenizer, likeliest[:1])}",
        "check": f"the votes add up to the logits, within {error:.0e} of the largest",
    }
    _votes(found, prompt, votes, candidates, among=among)
    found.tables["silenced"] = _ablations(model, layout, seen, votes, candidates)
    _heads(found, model, tokenizer, layout, seen)
    names = ["embedding", *(f"block {index + 1}" for index in range(len(layout.blocks)))]
    pairs = zip(names, seen.alike, strict=True)
    found.tables["mixing"] = [{"after": after, "cosine": cosine} for after, cosine in pairs]
    found.leave_out("Stored rows and errors", "they are measured on a run's validation answers")
    return found


def read(model: Any, layout: Layout, ids: Sequence[int]) -> Reading:
    """Runs the model on the prompt, and keeps what its layers wrote."""
    seen = Reading(torch.tensor([ids]))

    def stream(x: Tensor) -> None:
        seen.alike.append(float(heads.likeness(x, torch.ones_like(seen.tokens))))

    def enter(_: Any, args: Any, keywords: Any) -> None:
        x = args[0] if args else keywords["hidden_states"]
        seen.parts.append(Part("embedding", OWN, x[:, -1].clone()))
        stream(x)

    def write(writer: Writer, _: Any, __: Any, output: Any) -> None:
        x = first(output)
        seen.parts.append(Part(writer.name, writer.source, x.flatten(0, -2)[-1:].clone()))
        for extra in output[1:] if isinstance(output, tuple) else ():
            if isinstance(extra, Tensor) and extra.ndim == 4 and extra.shape[2:] == (len(ids),) * 2:
                seen.weights[writer.name] = extra[:, :, seen.at[0]]

    with ExitStack() as hooks:
        hooks.enter_context(layout.blocks[0].register_forward_pre_hook(enter, with_kwargs=True))
        for block in layout.blocks:
            hooks.enter_context(block.register_forward_hook(lambda _, __, y: stream(first(y))))
        for writer in layout.writers:
            hooks.enter_context(writer.module.register_forward_hook(partial(write, writer)))
        output = model(seen.tokens, use_cache=True, logits_to_keep=1)
    seen.logits = output.logits[:, -1]
    cached = getattr(output.get("past_key_values"), "layers", [])
    for writer in (writer for writer in layout.writers if cached and writer.name in seen.weights):
        keys = cached[writer.block].keys
        if keys.shape[2] == len(ids):  # a sliding window keeps fewer
            sharing = seen.weights[writer.name].shape[1] // keys.shape[1]
            seen.keys[writer.name] = keys.repeat_interleave(sharing, 1).transpose(1, 2)
    return seen


def _votes(
    found: Findings, prompt: str, votes: Votes, candidates: Sequence[Candidate], *, among: bool
) -> None:
    """The class is that of the winner `among` the candidates, or else of all tokens."""
    tokens, names = [c.tokens[0] for c in candidates], [c.name for c in candidates]
    cast = votes.by_source(0)
    kind = CLASSES[classify(cast[:, tokens] if among else cast)]
    winner = names[int(cast.sum(0)[tokens].argmax())]
    rows = votes.candidates(0, tokens, names)
    if any(len(candidate.tokens) > 1 for candidate in candidates):
        for row, candidate in zip(rows, candidates, strict=True):
            row["whole probability"] = candidate.probability or row["probability"]
        found.notes.append(
            "A candidate of several tokens gets the votes of its first, which other words may "
            "share. The whole probability is that of all its tokens in turn."
        )
    title = f"{winner} leads{' the candidates' * among}: {kind}"
    found.examples = [
        {"title": title, "class": kind, "text": printable(prompt), "candidates": rows}
    ]
    for part in votes.parts:
        own = (votes.centred_head[tokens] @ part.vectors[0]).tolist()
        row = {"layer": part.name, "source": part.source} | dict(zip(names, own, strict=True))
        found.tables["layer_votes"].append(row)


def _ablations(
    model: Any, layout: Layout, seen: Reading, votes: Votes, candidates: Sequence[Candidate]
) -> list[Row]:
    rows, cast = [], votes.by_source(0)
    for source in dict.fromkeys(writer.source for writer in layout.writers):
        with layout.silenced(source):
            rerun = model(seen.tokens, use_cache=False, logits_to_keep=1).logits[0, -1]
        direct = cast.sum(0) - cast[SOURCES.index(source)]
        rows += [
            {"without": source, "candidate": candidate.name}
            | {"logit, vote subtracted": float(direct[candidate.tokens[0]])}
            | {"logit, layers silenced": float(rerun[candidate.tokens[0]] - rerun.mean())}
            for candidate in candidates
        ]
    return rows


def _heads(found: Findings, model: Any, tokenizer: Any, layout: Layout, seen: Reading) -> None:
    if not seen.weights:
        return found.leave_out("Heads", "the model gives no attention weights")
    ordinary = torch.tensor([i for i in ordinary_ids(tokenizer) if i < layout.head.out_features])
    order = torch.randperm(len(ordinary), generator=torch.Generator().manual_seed(0))
    once = ordinary[order[: min(REPEATED, (position_limit(model) or 2 * REPEATED) // 2)]].tolist()
    twice = read(model, layout, once * 2)
    for layer in seen.weights:
        measures = seen.measures(layer) | {"induction": twice.measures(layer)["induction"]}
        found.tables["heads"] += heads.summarise(layer, measures, measures)
    for row in found.tables["heads"]:
        del row["entropy anywhere"]
    found.notes.append(
        f"For the heads, each of the prompt's last {heads.MAP_QUERIES} tokens counts as an answer. "
        f"Induction is measured on {len(once)} random tokens read twice."
    )
    words = [printable(tokenizer.decode(token)) for token in seen.tokens[0]]
    grids = {layer: weights[0] for layer, weights in seen.weights.items()}
    found.maps = heads.maps(grids, found.tables["heads"], words)
