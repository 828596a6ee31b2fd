"""Somebody else's layer as a mixer, from YAML alone."""

from collections.abc import Callable

from torch import Tensor, nn

from zoology_bench.ops.state_size import stated_state_size


class Adapter(nn.Module):
    """Calls `layer` on the input alone, and keeps the first of the things that it returns.

    `initialise` is called on each of the layer's modules, as its parent model would do.
    """

    def __init__(
        self, layer: nn.Module, initialise: Callable[[nn.Module], None] | None = None
    ) -> None:
        super().__init__()
        self.layer = layer.apply(initialise) if initialise else layer

    def forward(self, x: Tensor) -> Tensor:
        y = self.layer(x)
        return y[0] if isinstance(y, tuple | list) else y

    def state_size(self, length: int) -> int | None:
        return stated_state_size(self.layer, length)
