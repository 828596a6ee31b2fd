"""Some mixers take only some lengths, such as whole chunks. Shorter rows are padded for them."""

from weakref import WeakKeyDictionary

import torch

from zoology_bench.backbone import Backbone
from zoology_bench.tasks.stages import doublings
from zoology_bench.training.machine import seeded

_PROBED: WeakKeyDictionary[Backbone, dict[int, bool]] = WeakKeyDictionary()


def usable_length(model: Backbone, length: int, longest: int) -> int:
    """`length` if the model takes it; or else a power of two above it, or `longest`."""
    probed = _PROBED.setdefault(model, {longest: True})
    for candidate in (length, *doublings(1 << length.bit_length(), longest)):
        if candidate not in probed:
            probed[candidate] = _takes(model, candidate)
        if probed[candidate]:
            return candidate
    return longest


@torch.no_grad()
@seeded()
def _takes(model: Backbone, length: int) -> bool:
    was_training = model.training
    try:
        model.eval().hidden(torch.zeros(1, length, dtype=torch.long, device=model.head.device))
    except Exception:
        return False  # a fault that has another cause shows at the longest length too
    finally:
        model.train(was_training)
    return True
