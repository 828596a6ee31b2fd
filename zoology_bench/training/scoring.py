"""Recall and loss of a model on examples."""

from dataclasses import dataclass

import numpy as np
import torch

from zoology_bench.backbone import Backbone
from zoology_bench.ops.head import head_predictions
from zoology_bench.tasks.base import IGNORE, Examples
from zoology_bench.training.batches import pack
from zoology_bench.training.machine import seeded

BATCH_TOKENS = 2**13


@dataclass(frozen=True)
class Score:
    """Means over answers. Each slice lists its values, with the recall and count of each."""

    recall: float
    loss: float
    slices: dict[str, dict[str, list[float]]]


@torch.no_grad()
@seeded()  # some mixers are random in evaluation too
def score(model: Backbone, examples: Examples) -> Score:
    data = pack(examples)
    size = max(1, BATCH_TOKENS // data.inputs.shape[1])
    was_training = model.training
    model.eval()
    outputs = []
    for start in range(0, len(data.inputs), size):
        inputs, at, targets = (
            x.to(model.head.device) for x in data.rows(slice(start, start + size))
        )
        hidden = model.hidden(inputs, at).flatten(0, 1)
        outputs.append(head_predictions(hidden, model.head, targets.flatten()))
    model.train(was_training)

    scored = data.targets.flatten() != IGNORE
    answers, losses = (torch.cat(parts).cpu()[scored] for parts in zip(*outputs, strict=True))
    correct = (answers == data.targets.flatten()[scored]).numpy()
    slices = {}
    for name, facts in examples.slices.items():
        facts = facts[examples.targets != IGNORE]
        values, group, counts = np.unique(facts, return_inverse=True, return_counts=True)
        recall = (np.bincount(group, correct) / counts).round(5)
        slices[name] = {"value": values.tolist(), "recall": recall.tolist(), "n": counts.tolist()}
    rows = np.nonzero(examples.targets != IGNORE)[0]
    weights = None if examples.weights is None else examples.weights[rows]
    mean_loss = np.average(losses.double().numpy(), weights=weights)
    return Score(float(np.average(correct, weights=weights)), float(mean_loss), slices)
