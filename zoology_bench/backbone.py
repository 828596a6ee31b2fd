"""The frame around every architecture: embedding, pre-norm residual layers, and the head.

A mixer is any causal module from (batch, length, width) to the same shape. What else it may
offer is listed in docs/adding-a-model.md.
"""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from zoology_bench.callables import parameters_of, unwrapped
from zoology_bench.errors import require
from zoology_bench.ops.dense import dense
from zoology_bench.ops.indexing import take
from zoology_bench.ops.state_size import stated_state_size


class Layer(nn.Module):
    """x + mixer(norm(x)), with an optional causal module `before` the mixer."""

    def __init__(
        self, name: str, mixer: nn.Module, d_model: int, before: nn.Module | None = None
    ) -> None:
        super().__init__()
        self.name = name
        self.norm = nn.LayerNorm(d_model)
        self.before = before
        self.mixer = mixer
        self.positionwise = before is None and getattr(mixer, "positionwise", False)
        self.accepts = set(parameters_of(unwrapped(mixer.forward, "forward")))

    def forward(self, x: Tensor, tokens: Tensor, at: Tensor | None = None) -> Tensor:
        return take(x, at) + self.mix(self.norm(x), tokens, at)

    def mix(self, x: Tensor, tokens: Tensor, at: Tensor | None = None) -> Tensor:
        x = x if self.before is None else self.before(x)
        extra = {"tokens": tokens} if "tokens" in self.accepts else {}
        if at is not None and "at" in self.accepts:
            return self.mixer(x, at=at, **extra)
        return take(self.mixer(x, **extra), at)

    def state_size(self, length: int) -> int | None:
        parts = [part for part in (self.before, self.mixer) if part is not None]
        stateful = [part for part in parts if not getattr(part, "positionwise", False)]
        sizes = [stated_state_size(part, length) for part in stateful]
        return None if None in sizes else sum(filter(None, sizes))


class Backbone(nn.Module):
    """Tokens (batch, length) -> logits (batch, length, vocabulary)."""

    def __init__(
        self,
        layers: Sequence[Layer],
        *,
        vocab_size: int,
        d_model: int,
        learned_positions: int = 0,
        tie_head: bool = True,
        dropout: float = 0.0,
        init_std: float | None = None,
        input_layer: nn.Module | None = None,
        before_head: nn.Module | None = None,
    ) -> None:
        super().__init__()

        def table(rows: int) -> nn.Parameter:
            return nn.Parameter(torch.empty(rows, d_model))

        self.embedding = table(vocab_size)
        self.positions = table(learned_positions) if learned_positions else None
        self.head = self.embedding if tie_head else table(vocab_size)
        for weight in self.parameters():
            nn.init.normal_(weight, std=init_std or 0.35 * d_model**-0.5)
        self.input_layer, self.before_head = input_layer, before_head
        self.dropout = nn.Dropout(dropout)
        self.layers = cast(Sequence[Layer], nn.ModuleList(layers))
        self.norm = nn.LayerNorm(d_model)
        # After the last layer that looks across positions, unscored positions are dead weight.
        self.last_mixing = max((i for i, x in enumerate(layers) if not x.positionwise), default=0)
        limits = [getattr(module, "max_len", None) for module in self.modules()]
        self.max_len: int | None = min(filter(None, [learned_positions, *limits]), default=None)

    def forward(self, tokens: Tensor) -> Tensor:
        return dense(self.hidden(tokens), self.head)

    def hidden(self, tokens: Tensor, at: Tensor | None = None) -> Tensor:
        """What the head reads: at every position, or only `at` (batch, picks)."""
        length = tokens.shape[1]
        self.require_length(length)
        if self.input_layer is None:
            x = self.embedding.index_select(0, tokens.flatten()).unflatten(0, tokens.shape)
        else:
            x, tokens = self.input_layer(tokens, self.embedding)
        if self.positions is not None:
            x = x + self.positions[:length]
        x = self.dropout(x)
        # Picking early pays if it drops many positions, and a task's own head may need them all.
        pick_early = at is not None and 2 * at.shape[1] <= length and self.before_head is None
        for index, layer in enumerate(self.layers):
            picks = at if pick_early and index == self.last_mixing else None
            x, tokens = layer(x, tokens, picks), take(tokens, picks)
        x = x if self.before_head is None else self.before_head(x)
        return self.norm(x if pick_early else take(x, at))

    def require_length(self, length: int) -> None:
        require(
            length <= (self.max_len or length),
            f"This model cannot take {length} tokens: its learned positions or filters "
            f"cover {self.max_len}.",
        )

    def count_parameters(self) -> tuple[int, int]:
        """All of them, and those outside the token table, the position table and the head."""
        total = sum(weight.numel() for weight in self.parameters())
        return total, total - sum(weight.numel() for weight in self.parameters(recurse=False))

    def state_bytes(self, length: int) -> int | None:
        """What decoding keeps after `length` tokens, in float32; None if a mixer does not say."""
        sizes = [layer.state_size(length) for layer in self.layers]
        return None if None in sizes else 4 * sum(filter(None, sizes))
