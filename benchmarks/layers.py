"""One layer, forward and backward, beside the PyTorch paths of mambapy and transformers.

Peers are timed twice: as they come, and with our help. That is the allocator setting that `train`
makes for itself, and for Mamba-2 the best of several chunk sizes in place of its default.
"""

import mambapy.mamba
import torch
import transformers
from torch import nn
from transformers.models.mamba2.modeling_mamba2 import Mamba2Mixer
from transformers.models.qwen3_next.modeling_qwen3_next import Qwen3NextGatedDeltaNet

from benchmarks.timing import forward_and_backward
from zoology_bench import mixers
from zoology_bench.terminal import print_table
from zoology_bench.training.machine import tune_process

SHAPES = [(64, 64, 64), (32, 256, 128), (12, 300, 96)]


def contestants(width: int) -> dict[str, list[nn.Module]]:
    """Ours, the peer as it comes, and the peer's other settings."""
    mamba2 = mixers.Mamba2(width)
    heads, dim = mamba2.heads
    sizes = {"num_heads": heads, "head_dim": dim, "state_size": 16, "n_groups": 1}
    chunked = [
        transformers.Mamba2Config(hidden_size=width, chunk_size=n, **sizes) for n in (256, 32, 64)
    ]
    qwen = transformers.Qwen3NextConfig(
        hidden_size=width,
        linear_num_key_heads=2,
        linear_num_value_heads=2,
        linear_key_head_dim=width // 2,
        linear_value_head_dim=width,
    )
    block = mambapy.mamba.MambaBlock(mambapy.mamba.MambaConfig(width, n_layers=1))
    return {
        "mamba / mambapy": [mixers.Mamba(width), block],
        "mamba2 / transformers": [mamba2, *(Mamba2Mixer(config, 0) for config in chunked)],
        "gated_deltanet / transformers": [
            mixers.GatedDeltaNet(width),
            Qwen3NextGatedDeltaNet(qwen, 0),
        ],
    }


def main() -> None:
    torch.set_flush_denormal(True)  # for all alike: it must precede the first tensor operation
    transformers.logging.set_verbosity_error()
    races = [
        (n, torch.randn(s), layers) for s in SHAPES for n, layers in contestants(s[-1]).items()
    ]
    as_they_come = [forward_and_backward(layers[1], x) for _, x, layers in races]
    tune_process()
    rows = []
    for (name, x, layers), plain in zip(races, as_they_come, strict=True):
        ours, *peers = (forward_and_backward(layer, x) for layer in layers)
        ratios = [f"{ms:.0f} ({ms / ours:.1f}x)" for ms in (plain, min(peers))]
        rows.append([name, tuple(x.shape), f"{ours:.0f}", *ratios])
    print_table(
        ["layer / peer", "batch, length, width", "ms", "peer", "peer, helped"], rows, "A layer"
    )
