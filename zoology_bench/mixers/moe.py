"""A mixture of experts (arXiv 2101.03961): each token goes through its top k of several MLPs.

y = sum over the chosen experts of p_e(x) MLP_e(x)
"""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from zoology_bench.errors import Count, NonNegative, Positive, require
from zoology_bench.mixers.layers import linear
from zoology_bench.mixers.mlp import MLP, StoredRows


class MoE(nn.Module):
    """No token is dropped: a limit on an expert's load would mix the rows of a batch."""

    positionwise = True

    def __init__(
        self,
        d_model: int,
        *,
        n_layers: int = 1,
        experts: Count = 8,
        top_k: Count = 2,
        expand: Positive = 2.0,
        balance: NonNegative = 0.01,
        init_std: Positive | None = None,
    ) -> None:
        super().__init__()
        require(top_k <= experts, f"top_k={top_k} exceeds experts={experts}.")
        self.top_k, self.balance = top_k, balance
        self.router = linear(d_model, experts, init_std)
        self.experts = nn.ModuleList(
            MLP(d_model, n_layers=n_layers, expand=expand, init_std=init_std)
            for _ in range(experts)
        )

    def forward(self, x: Tensor) -> Tensor:
        tokens = x.flatten(0, 1)
        p = self.router(tokens).softmax(-1)
        weights, chosen = (part.flatten() for part in p.topk(self.top_k))
        load = chosen.bincount(minlength=len(self.experts))
        self.imbalance = len(self.experts) * (load / len(chosen) * p.mean(0)).sum()
        order = chosen.argsort(stable=True)
        rows = order // self.top_k
        queues = tokens.index_select(0, rows).split(load.tolist())
        outputs = torch.cat([expert(q) for expert, q in zip(self.experts, queues, strict=True)])
        outputs = (outputs * weights[order, None]).to(x.dtype)
        return torch.zeros_like(tokens).index_add(0, rows, outputs).view_as(x)

    def auxiliary_loss(self) -> Tensor:
        return self.balance * self.imbalance

    def stored_rows(self, x: Tensor) -> StoredRows:
        """The experts' rows, one expert after another."""
        p = self.router(x).softmax(-1)
        weights, chosen = p.topk(self.top_k)
        tokens = torch.arange(len(x), device=x.device)[:, None]
        experts = cast(Sequence[MLP], self.experts)
        writes = torch.stack([expert.stored_rows(x)[1] for expert in experts], 1)[tokens, chosen]
        hidden = writes.shape[2]
        rows = chosen[..., None] * hidden + torch.arange(hidden, device=x.device)
        writes = writes * weights[..., None, None]
        return rows.flatten(1), writes.flatten(1, 2), len(experts) * hidden
