"""Tensor functions without parameters. `reference` holds the slow twin of each fast op.

Those below are public: a user's mixer can build on them. With heads, a sequence is
(batch, length, heads, dim), and without, (batch, length, channels).
"""

from zoology_bench.ops.attention import causal_attention, masked_attention, window_attention
from zoology_bench.ops.convolution import long_conv, short_conv
from zoology_bench.ops.indexing import previous, take
from zoology_bench.ops.linear_attention import (
    decayed_linear_attention,
    delta_rule,
    generalized_delta_rule,
)
from zoology_bench.ops.norm import normalise
from zoology_bench.ops.positions import rotary
from zoology_bench.ops.scan import selective_scan, wkv
from zoology_bench.ops.state_space import modal_conv, ssd, trapezoid_ssd

__all__ = [
    "causal_attention", "decayed_linear_attention", "delta_rule", "generalized_delta_rule",
    "long_conv", "masked_attention", "modal_conv", "normalise", "previous", "rotary",
    "selective_scan", "short_conv", "ssd", "take", "trapezoid_ssd", "window_attention", "wkv",
]  # fmt: skip
