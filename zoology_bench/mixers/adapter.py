"""Somebody else's layer as a mixer, from YAML alone."""

from torch import Tensor, nn


class Adapter(nn.Module):
    """Calls `layer` on the input alone, and keeps the first of the things that it returns."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor) -> Tensor:
        y = self.layer(x)
        return y[0] if isinstance(y, tuple | list) else y
