"""DeltaNet (arXiv 2406.06484).

S_t = S_(t-1) + beta_t k_t (v_t - S_(t-1)^T k_t)^T;  y = RMSNorm(S_t^T q_t)
"""

from torch import Tensor, nn

from zoology_bench.errors import Count, Positive
from zoology_bench.mixers.layers import ConvHeads, HeadOutput, linear, split_heads
from zoology_bench.ops.indexing import take
from zoology_bench.ops.linear_attention import delta_rule
from zoology_bench.ops.norm import normalise


class DeltaNet(nn.Module):
    """`negative_eigenvalues` lets beta reach 2 (arXiv 2411.12537)."""

    def __init__(
        self,
        d_model: int,
        *,
        n_layers: int = 1,
        n_heads: Count | None = None,
        expand_v: Count = 1,
        taps: Count = 4,
        negative_eigenvalues: bool = False,
        init_std: Positive | None = None,
    ) -> None:
        super().__init__()
        self.heads = n_heads, dim = split_heads(d_model, n_heads)
        self.value_heads = n_heads, expand_v * dim
        self.max_beta = 2.0 if negative_eigenvalues else 1.0
        self.query, self.key, self.value = (
            ConvHeads(d_model, heads, taps, init_std)
            for heads in (self.heads, self.heads, self.value_heads)
        )
        self.beta = linear(d_model, n_heads, init_std)
        self.out = HeadOutput(self.value_heads, d_model, n_layers, init_std)

    def recall(self, x: Tensor, log_decay: Tensor | None = None) -> Tensor:
        q, k = normalise(self.query(x), 1e-6, self.heads[1] ** -0.5), normalise(self.key(x), 1e-6)
        beta = self.max_beta * self.beta(x).sigmoid()[..., None]
        return delta_rule(q, k, self.value(x), beta, log_decay)

    def forward(self, x: Tensor, at: Tensor | None = None) -> Tensor:
        return self.out(take(self.recall(x), at))

    def state_size(self, length: int) -> int:
        buffers = sum(part.conv.state_size(length) for part in (self.query, self.key, self.value))
        return self.heads[0] * self.heads[1] * self.value_heads[1] + buffers
