"""Memory+ (arXiv 2412.09764): a gated product-key memory whose layers share one table.

y = W2 (memory(x) * silu(W1 x))
"""

from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from zoology_bench.errors import Count, Positive
from zoology_bench.mixers.layers import linear, output_linear
from zoology_bench.mixers.mlp import StoredRows
from zoology_bench.mixers.product_key import ProductKeyMemory


class MemoryPlus(ProductKeyMemory):
    def __init__(
        self,
        d_model: int,
        *,
        n_layers: int = 1,
        shared: dict[str, Any] | None = None,
        slots: Count = 4096,
        value_lr_scale: Positive = 10.0,
        **settings: Any,
    ) -> None:
        pool = {} if shared is None else shared
        super().__init__(d_model, slots=slots, value_lr_scale=value_lr_scale, **settings)
        nn.init.normal_(self.values, std=d_model**-0.5)
        self.values = pool.setdefault(f"memory_plus:{slots}", self.values)
        self.gate = linear(d_model, d_model, bias=True)
        self.out = output_linear(d_model, d_model, n_layers, bias=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.out(super().forward(x) * F.silu(self.gate(x)))

    def stored_rows(self, x: Tensor) -> StoredRows:
        slots, values, count = super().stored_rows(x)
        return slots, F.linear(values * F.silu(self.gate(x))[:, None], self.out.weight), count
