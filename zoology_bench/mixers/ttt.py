"""TTT-Linear and TTT-MLP (arXiv 2407.04620).

Each head's state is a small network, trained on the sequence as it is read to turn k into v,
and then applied to q. `ops.ttt` has the update.
"""

from typing import Literal

import torch
from torch import Tensor, nn

from zoology_bench.errors import Count, Positive
from zoology_bench.mixers.layers import Positions, linear, output_linear, split_heads
from zoology_bench.ops.positions import rotary
from zoology_bench.ops.ttt import ttt


class TTT(nn.Module):
    def __init__(
        self,
        d_model: int,
        *,
        n_layers: int = 1,
        learner: Literal["linear", "mlp"] = "linear",
        n_heads: Count | None = None,
        group: Count = 16,
        positions: Positions = "rotary",
        init_std: Positive | None = None,
    ) -> None:
        super().__init__()
        self.heads = n_heads, dim = split_heads(d_model, n_heads)
        self.positions = positions
        self.qkv = nn.ModuleList(linear(d_model, d_model, init_std) for _ in range(3))
        self.rate = linear(d_model, n_heads, 0.02, bias=True)
        self.offsets = nn.Parameter(torch.zeros(group))
        # Hidden features that start near zero would make every key look alike to the learner.
        hidden = [(dim, 4 * dim, dim**-0.5)] if learner == "mlp" else []
        layers = [*hidden, (4 * dim if hidden else dim, dim, 0.02)]
        self.learner = nn.ParameterList(  # each layer's last row is its bias
            nn.functional.pad(
                (init_std or std) * torch.randn(n_heads, inputs, outputs), (0, 0, 0, 1)
            )
            for inputs, outputs, std in layers
        )
        self.gain, self.shift = (
            nn.Parameter(torch.ones(self.heads)),
            nn.Parameter(torch.zeros(self.heads)),
        )
        self.norm = nn.LayerNorm(d_model, eps=1e-6)
        self.out = output_linear(d_model, d_model, n_layers, init_std)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (w(x).unflatten(-1, self.heads) for w in self.qkv)
        group = len(self.offsets)
        if self.positions == "rotary":
            place = torch.arange(x.shape[1], device=x.device) % group
            q, k = rotary(q, place), rotary(k, place)
        rate = self.rate(x).sigmoid()[..., None] / self.heads[1]
        scale = (1 / torch.arange(1, group + 1, device=x.device) + self.offsets).clamp(min=0)
        o = ttt(q, k, v, rate, scale, self.gain, self.shift, *self.learner)
        return self.out(self.norm(o.flatten(2)))

    def state_size(self, length: int) -> int:
        """The weights that the group started with, and the sum of its gradients so far."""
        return 2 * sum(layer.numel() for layer in self.learner)

    def optimizer_settings(self) -> dict[str, dict[str, float]]:
        return {name: {"weight_decay": 0.0} for name in ("gain", "shift")}
