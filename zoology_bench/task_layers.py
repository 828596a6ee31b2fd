"""Input layers and heads that a task can name in place of the usual ones."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class PairEmbedding(nn.Module):
    """key * V + value -> half of the key's embedding, joined to half of the value's or to zeros."""

    def forward(self, inputs: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
        """The embeddings, and the ids for mixers that read tokens."""
        keys, values, half = inputs // len(table), inputs % len(table), table.shape[1] // 2
        value = F.embedding(values, table)[..., half:] * (values > 0)[..., None]
        return torch.cat([F.embedding(keys, table)[..., :half], value], -1), keys


class Decompressor(nn.Module):
    """y_t = MLP(x_last + sinusoid(t)), as in MAD's compression task (arXiv 2403.17844)."""

    def __init__(self, d_model: int) -> None:
        super().__init__()
        self.mlp = nn.Sequential()
        for _ in range(2):
            self.mlp.extend([nn.LayerNorm(d_model), nn.Linear(d_model, d_model), nn.GELU()])

    def forward(self, x: Tensor) -> Tensor:
        _, length, width = x.shape
        rates = torch.logspace(0, -4, (width + 1) // 2, device=x.device)
        angles = torch.arange(length, device=x.device)[:, None] * rates
        return self.mlp(x[:, -1:] + torch.cat([angles.sin(), angles.cos()], 1)[:, :width])
