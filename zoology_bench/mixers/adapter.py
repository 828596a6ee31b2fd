"""Somebody else's layer as a mixer, from YAML alone."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from zoology_bench.callables import constructors, parameters_of
from zoology_bench.errors import require
from zoology_bench.ops.state_size import stated_state_size

INDEX_NAMES = {"layer_idx", "layer_id"}


class Adapter(nn.Module):
    """Calls `layer` on the input alone, and keeps the first of the things that it returns.

    A `_partial_` layer is given its index in the model. `initialise` is called on each of its
    modules, as its parent would do: it is a function, or a model with `_init_weights`.
    """

    def __init__(self, layer: Any, initialise: Any = None, layer_idx: int = 0) -> None:
        super().__init__()
        if isinstance(layer, partial):
            takes = parameters_of(constructors(layer.func)[0])
            layer = layer(**dict.fromkeys(INDEX_NAMES & takes.keys(), layer_idx))
        require(isinstance(layer, nn.Module), "`layer` needs the `_target_` of a torch.nn.Module.")
        self.layer: nn.Module = layer
        if initialise is not None:
            with torch.no_grad():
                layer.apply(getattr(initialise, "_init_weights", initialise))

    def forward(self, x: Tensor) -> Tensor:
        y = self.layer(x)
        return y[0] if isinstance(y, tuple | list) else y

    def state_size(self, length: int) -> int | None:
        return stated_state_size(self.layer, length)
