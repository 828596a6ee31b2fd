"""An architecture looks the same in every figure: its family's hue, and its own shade and marker.

The hues are Okabe and Ito's, which stay apart under the common kinds of colour blindness.
"""

import zlib

import numpy as np
from matplotlib.colors import to_hex, to_rgb

# Append new names: a name's place decides its shade and marker.
FAMILIES = {
    "attention": (
        "#0072B2",
        [
            "attention",
            "sliding_window",
            "nsa",
            "scatterbrain",
            "hopfield",
            "sparse_hopfield",
            "energy_transformer",
            "hopfield_pooling",
        ],
    ),
    "convolution": ("#D55E00", ["base_conv", "hyena", "h3", "rwkv4"]),
    "state_space": ("#009E73", ["mamba2", "mamba", "mamba3", "s4d"]),
    "hybrid": (
        "#56B4E9",
        [
            "hybrid",
            "mamba_attention",
            "based_hybrid",
            "selective_learned",
            "selective_programmatic",
            "selective_random",
        ],
    ),
    "memory": ("#CC79A7", ["memory", "memory_plus", "moe"]),
    "linear_attention": (
        "#E69F00",
        [
            "deltanet",
            "gated_deltanet",
            "gla",
            "based",
            "retnet",
            "kda",
            "rwkv7",
            "ttt_linear",
            "ttt_mlp",
        ],
    ),
    "other": ("#444444", []),
}
SHADES = (0.0, -0.45, 0.35, -0.22, 0.18, -0.65, 0.5, -0.33, -0.11)  # towards black, or white
MARKERS = "os^Dv<>PXph*"
YOURS = " [yours]"  # ends the label of a user's model among the shipped results


def look(model: str, family: str) -> dict[str, str]:
    """The model's colour and marker, which are the same in every figure."""
    family = family if family in FAMILIES else "other"
    hue, names = FAMILIES[family]
    place = names.index(model) if model in names else zlib.crc32(model.encode())
    shades = SHADES if model in names else SHADES[2:]  # a newcomer never passes for attention
    shade = shades[place % len(shades)]
    colour = np.array(to_rgb(hue)) * (1 - abs(shade)) + max(shade, 0)
    marker = MARKERS[(place + 2 * list(FAMILIES).index(family)) % len(MARKERS)]
    return {"color": to_hex(tuple(colour)), "marker": marker}
