"""Dense channel mixers."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoology_bench.errors import Positive
from zoology_bench.mixers.layers import linear, output_linear

# For each token: its rows (tokens, k), what each adds (tokens, k, width); and how many there are.
StoredRows = tuple[Tensor, Tensor, int]


def hidden_rows(hidden: Tensor, down: nn.Linear) -> StoredRows:
    rows = torch.arange(down.in_features, device=hidden.device).expand_as(hidden)
    return rows, hidden[..., None] * down.weight.T, down.in_features


class MLP(nn.Module):
    """y = W2 gelu(W1 x)"""

    positionwise = True

    def __init__(
        self,
        d_model: int,
        *,
        n_layers: int = 1,
        expand: Positive = 4.0,
        init_std: Positive | None = None,
    ) -> None:
        super().__init__()
        hidden = max(1, round(expand * d_model))
        self.up = linear(d_model, hidden, init_std, bias=True)
        self.down = output_linear(hidden, d_model, n_layers, init_std, bias=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.down(F.gelu(self.up(x)))

    def stored_rows(self, x: Tensor) -> StoredRows:
        return hidden_rows(F.gelu(self.up(x)), self.down)


class SwiGLU(nn.Module):
    """y = W3 (silu(W1 x) * W2 x) (arXiv 2002.05202), by default as large as the MLP."""

    positionwise = True

    def __init__(
        self,
        d_model: int,
        *,
        n_layers: int = 1,
        expand: Positive = 8 / 3,
        init_std: Positive | None = None,
    ) -> None:
        super().__init__()
        hidden = max(1, round(expand * d_model))
        self.gate = linear(d_model, hidden, init_std)
        self.up = linear(d_model, hidden, init_std)
        self.down = output_linear(hidden, d_model, n_layers, init_std)

    def forward(self, x: Tensor) -> Tensor:
        return self.down(F.silu(self.gate(x)) * self.up(x))

    def stored_rows(self, x: Tensor) -> StoredRows:
        return hidden_rows(F.silu(self.gate(x)) * self.up(x), self.down)


class Identity(nn.Identity):
    """Adds the normalised stream to itself, as the Zoology paper's blocks without an MLP do."""

    positionwise = True

    def __init__(self) -> None:
        super().__init__()
