"""One file per architecture. A mixer maps (batch, length, width) to the same shape, causally."""

from zoology_bench.mixers.adapter import Adapter
from zoology_bench.mixers.attention import Attention
from zoology_bench.mixers.base_conv import BaseConv
from zoology_bench.mixers.based import Based
from zoology_bench.mixers.deltanet import DeltaNet
from zoology_bench.mixers.energy_transformer import EnergyTransformer
from zoology_bench.mixers.gated_deltanet import GatedDeltaNet
from zoology_bench.mixers.gla import GLA
from zoology_bench.mixers.h3 import H3
from zoology_bench.mixers.hopfield import Hopfield
from zoology_bench.mixers.hyena import Hyena
from zoology_bench.mixers.kda import KDA
from zoology_bench.mixers.mamba import Mamba
from zoology_bench.mixers.mamba2 import Mamba2
from zoology_bench.mixers.mamba3 import Mamba3
from zoology_bench.mixers.memory_plus import MemoryPlus
from zoology_bench.mixers.mlp import MLP, Identity, SwiGLU
from zoology_bench.mixers.moe import MoE
from zoology_bench.mixers.nsa import NSA
from zoology_bench.mixers.pooling import Pooling
from zoology_bench.mixers.product_key import ProductKeyMemory
from zoology_bench.mixers.retnet import RetNet
from zoology_bench.mixers.rwkv4 import RWKV4
from zoology_bench.mixers.rwkv7 import RWKV7
from zoology_bench.mixers.s4d import S4D
from zoology_bench.mixers.scatterbrain import Scatterbrain
from zoology_bench.mixers.selective import LearnedSelective, ProgrammaticSelective, RandomSelective
from zoology_bench.mixers.sliding_window import SlidingWindow
from zoology_bench.mixers.ttt import TTT

__all__ = [
    "GLA",
    "H3",
    "KDA",
    "MLP",
    "NSA",
    "RWKV4",
    "RWKV7",
    "S4D",
    "TTT",
    "Adapter",
    "Attention",
    "BaseConv",
    "Based",
    "DeltaNet",
    "EnergyTransformer",
    "GatedDeltaNet",
    "Hopfield",
    "Hyena",
    "Identity",
    "LearnedSelective",
    "Mamba",
    "Mamba2",
    "Mamba3",
    "MemoryPlus",
    "MoE",
    "Pooling",
    "ProductKeyMemory",
    "ProgrammaticSelective",
    "RandomSelective",
    "RetNet",
    "Scatterbrain",
    "SlidingWindow",
    "SwiGLU",
]
