"""Recall and loss of a model on examples: in all, by slice, and by kind of wrong answer."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from zoology_bench.backbone import Backbone
from zoology_bench.errors import require
from zoology_bench.ops.head import head_predictions
from zoology_bench.tasks.examples import IGNORE, Examples, Role, Tokens
from zoology_bench.tasks.ladder import LOAD
from zoology_bench.training.batches import Batch, pack
from zoology_bench.training.lengths import usable_length
from zoology_bench.training.machine import seeded

BATCH_TOKENS = 2**13
Flags = NDArray[np.bool_]
Losses = NDArray[np.floating]
Reader = Callable[[Batch], tuple[Tensor, Tensor]]  # the token given and the loss, at each pick
Slice = dict[str, list[Any]]


@dataclass(frozen=True)
class Score:
    """Means over answers. Each slice lists its values, with their recall, loss and count."""

    recall: float
    loss: float
    class_recall: float  # the mean over the tokens that were due or given, as MAD counts
    counts: dict[str, int]  # answers, wrong ones, and wrong ones of each kind
    slices: dict[str, Slice]

    def parts(self) -> dict[str, float]:
        """The recall of each slice value that has a name."""
        return {
            f"{name}/{value}": recall
            for name, columns in self.slices.items()
            for value, recall in zip(columns["value"], columns["recall"], strict=True)
            if isinstance(value, str)
        }


def score(model: Backbone, examples: Examples) -> Score:
    """In evaluation mode, which it leaves again."""

    def read(batch: Batch) -> tuple[Tensor, Tensor]:
        inputs, at, targets = (part.to(model.head.device) for part in batch)
        hidden = model.hidden(inputs, at).flatten(0, 1)
        return head_predictions(hidden, model.head, targets.flatten())

    was_training = model.training
    model.eval()
    usable = partial(usable_length, model, longest=examples.inputs.shape[1])
    result = score_reader(read, examples, len(model.head), BATCH_TOKENS, usable)
    model.train(was_training)
    return result


def score_reader(
    read: Reader,
    examples: Examples,
    vocab_size: int,
    batch_tokens: int,
    usable: Callable[[int], int] = lambda length: length,
) -> Score:
    """`usable` gives the length at which the reader takes a row that is shorter than the rest."""
    scored = examples.targets != IGNORE
    require(bool(scored.any()), f"None of {len(scored)} held-out rows has an answer to score.")
    batches = _batches(examples, batch_tokens, usable)
    (given, losses), due = _predict(read, examples, batches), examples.targets[scored]
    correct, weights = given == due, answer_weights(examples)
    kinds = {"wrong": ~correct} | _kinds_of_wrong(examples, given, vocab_size)
    slices = {
        name: _slice(marks[scored], correct, losses, examples.labels.get(name), kinds)
        for name, marks in examples.slices.items()
    }
    for name, targets in examples.probes.items():
        probe = score_reader(read, Examples(examples.inputs, targets), vocab_size, batch_tokens)
        row = {"value": name, "recall": round(probe.recall, 5), "n": probe.counts["answers"]}
        for key, value in row.items():
            slices.setdefault("probe", {}).setdefault(key, []).append(value)
    due_counts = np.bincount(due)
    by_class = np.bincount(due, correct) / due_counts.clip(min=1)
    counts = {"answers": np.ones_like(correct)} | kinds
    return Score(
        float(np.average(correct, weights=weights)),
        float(np.average(losses, weights=weights)),
        float(by_class.sum() / len(np.union1d(due, given))),
        {name: int(flags.sum()) for name, flags in counts.items()},
        slices,
    )


def answer_weights(examples: Examples) -> NDArray[np.floating] | None:
    """Each answer's, in reading order; None if all count alike."""
    rows = np.nonzero(examples.targets != IGNORE)[0]
    return None if examples.weights is None else examples.weights[rows]


@torch.no_grad()
@seeded()  # some mixers are random in evaluation too
def _predict(
    read: Reader, examples: Examples, batches: Iterable[tuple[slice, int]]
) -> tuple[Tokens, Losses]:
    """The token given and the loss, at each scored position in reading order."""
    data = pack(examples)
    given, losses = (torch.empty_like(data.targets, dtype=t) for t in (torch.long, torch.double))
    for rows, length in batches:
        inputs, at, targets = data.rows(rows)
        picks = slice(max(1, int((targets != IGNORE).sum(1).max())))  # the scored ones come first
        batch = Batch(inputs[:, :length], at[:, picks], targets[:, picks])
        given[rows, picks], losses[rows, picks] = (x.view(len(at), -1).cpu() for x in read(batch))
    scored = data.targets != IGNORE
    return given[scored].numpy(), losses[scored].numpy()


def _batches(
    examples: Examples, batch_tokens: int, usable: Callable[[int], int]
) -> Iterator[tuple[slice, int]]:
    """Rows to score together, and their length. A ladder's short rows go without their padding."""
    n, length = examples.inputs.shape
    ends = np.full(n, length)
    if LOAD in examples.slices and examples.roles is not None:
        ends -= (examples.roles[:, ::-1] != Role.PADDING).argmax(1)
    edges = [0, *np.flatnonzero(np.diff(ends)) + 1, n]
    for first, last in pairwise(edges):
        length = usable(int(ends[first]))
        size = max(1, batch_tokens // length)
        for start in range(first, last, size):
            yield slice(start, min(last, start + size)), length


def _kinds_of_wrong(examples: Examples, given: Tokens, vocab_size: int) -> dict[str, Flags]:
    """Each wrong answer goes to the first kind that fits: the task's lures, then the context."""
    scored = examples.targets != IGNORE
    fits = {kind: given == lure[scored] for kind, lure in examples.lures.items()}
    if examples.roles is not None and (shown := examples.roles == Role.VALUE).any():
        (rows, places), (asked_rows, asked_places) = np.nonzero(shown), np.nonzero(scored)
        values = examples.inputs[shown] % vocab_size  # a stacked input is key * V + value
        codes, first = np.unique(rows * vocab_size + values, return_index=True)
        wanted = asked_rows * vocab_size + given
        found = np.searchsorted(codes, wanted).clip(max=len(codes) - 1)
        in_context = (codes[found] == wanted) & (places[first[found]] <= asked_places)
        fits |= {"other_value": in_context, "not_in_context": ~in_context}
    left, kinds = given != examples.targets[scored], {}
    for kind, flags in fits.items():
        kinds[f"wrong_{kind}"], left = left & flags, left & ~flags
    return kinds


def _slice(
    marks: Tokens,
    correct: Flags,
    losses: Losses,
    labels: Sequence[str] | None,
    kinds: dict[str, Flags],
) -> Slice:
    inside = marks != IGNORE
    values, group, counts = np.unique(marks[inside], return_inverse=True, return_counts=True)
    recall, loss = ((np.bincount(group, x[inside]) / counts).round(5) for x in (correct, losses))
    arrays = {"value": values, "recall": recall, "loss": loss, "n": counts}
    columns = {name: column.tolist() for name, column in arrays.items()}
    if labels is None:
        return columns
    wrong = {
        k: np.bincount(group, flags[inside]).astype(int).tolist() for k, flags in kinds.items()
    }
    return columns | {"value": [labels[value] for value in columns["value"]]} | wrong
