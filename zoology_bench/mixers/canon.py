"""A Canon layer (arXiv 2512.17351): x + conv(x), which `model.canon` puts in front of a mixer."""

from torch import Tensor

from zoology_bench.mixers.layers import ShortConv


class Canon(ShortConv):
    def __init__(self, d_model: int, taps: int = 4) -> None:
        super().__init__(d_model, taps, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)
