"""One layer, forward and backward, beside the PyTorch paths of mambapy and transformers.

A peer that works in chunks gets the best of several chunk sizes, where it has the setting.
"""

import mambapy.mamba
import torch
import transformers
from torch import nn
from transformers.models.mamba2.modeling_mamba2 import Mamba2Mixer
from transformers.models.qwen3_next.modeling_qwen3_next import Qwen3NextGatedDeltaNet

from benchmarks.timing import forward_and_backward
from zoology_bench import mixers
from zoology_bench.cli.terminal import print_table
from zoology_bench.training.machine import tune_process

SHAPES = [(64, 64, 64), (32, 256, 128), (12, 300, 96)]


def contestants(width: int) -> dict[str, tuple[nn.Module, list[nn.Module]]]:
    mamba2 = mixers.Mamba2(width)
    heads, dim = mamba2.heads
    sizes = {"num_heads": heads, "head_dim": dim, "state_size": 16, "n_groups": 1}
    chunked = [
        transformers.Mamba2Config(hidden_size=width, chunk_size=n, **sizes) for n in (32, 64)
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
        "mamba / mambapy": (mixers.Mamba(width), [block]),
        "mamba2 / transformers": (mamba2, [Mamba2Mixer(config, 0) for config in chunked]),
        "gated_deltanet / transformers": (
            mixers.GatedDeltaNet(width),
            [Qwen3NextGatedDeltaNet(qwen, 0)],
        ),
    }


def main() -> None:
    tune_process()
    transformers.logging.set_verbosity_error()
    rows = []
    for shape in SHAPES:
        x = torch.randn(shape)
        for name, (layer, peers) in contestants(shape[-1]).items():
            ours = forward_and_backward(layer, x)
            theirs = min(forward_and_backward(peer, x) for peer in peers)
            rows.append([name, shape, f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.1f}"])
    print_table(["layer / peer", "batch, length, width", "ms", "peer ms", "speed-up"], rows)


if __name__ == "__main__":
    main()
