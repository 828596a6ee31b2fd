"""Some mixers take only some lengths, such as whole chunks. Shorter rows are padded for them."""

from weakref import WeakKeyDictionary

import torch

from zoology_bench.backbone import Backbone
from zoology_bench.errors import FAILURES
from zoology_bench.tasks.stages import doublings
from zoology_bench.training.machine import seeded
from zoology_bench.training.mixer_state import preserved

_PROBED: WeakKeyDictionary[Backbone, dict[int, bool]] = WeakKeyDictionary()


def usable_length(model: Backbone, length: int, longest: int) -> int:
    """`length` if the model takes it; or else a power of two above it, or `longest`."""
    for candidate in (length, *doublings(1 << length.bit_length(), longest)):
        if candidate == longest or takes(model, candidate):
            return candidate
    return longest


def takes(model: Backbone, length: int) -> bool:
    """Whether the model runs on rows of that length."""
    probed = _PROBED.setdefault(model, {})
    if length not in probed:
        tokens = torch.zeros(1, length, dtype=torch.long, device=model.head.device)
        try:
            with torch.no_grad(), seeded(), preserved(model):
                model.eval().hidden(tokens)
            probed[length] = True
        except FAILURES:  # a fault that has another cause shows at the longest length too
            probed[length] = False
    return probed[length]
