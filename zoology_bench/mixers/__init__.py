"""One file per architecture. A mixer maps (batch, length, width) to the same shape, causally."""

from zoology_bench.mixers.attention import Attention
from zoology_bench.mixers.base_conv import BaseConv
from zoology_bench.mixers.hyena import Hyena
from zoology_bench.mixers.mamba2 import Mamba2
from zoology_bench.mixers.mlp import MLP, Identity, SwiGLU
from zoology_bench.mixers.product_key import ProductKeyMemory

__all__ = [
    "MLP",
    "Attention",
    "BaseConv",
    "Hyena",
    "Identity",
    "Mamba2",
    "ProductKeyMemory",
    "SwiGLU",
]
